// What the recording is, and which of its samples the panes show.
import { timeFlag } from "./address.js";
import { byId, make } from "./dom.js";
import { amount, counted, duration, percent } from "./format.js";

/** @param {string} name */
const shellWord = name => /^[\w.+/:@-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`;

/** @param {Profile} profile @param {About} about @param {Go} go */
export function headerPane(profile, about, go) {
  const { grain, hasThreads } = profile.embedded, name = about.path.split("/").findLast(Boolean) ?? about.path;
  document.title = name + " \u2013 perfcore";
  Object.assign(byId("path"), { textContent: name, title: about.path });
  const facts = [about.command.join(" "), about.system.join(" ")].filter(Boolean).join("  \u00b7  ");
  Object.assign(byId("system"), { textContent: facts, title: facts });
  byId("warnings").hidden = !about.warnings.length;
  byId("warnings").append(make("summary", "", counted(about.warnings.length, "warning")),
    ...about.warnings.map(text => make("p", "", text)));
  byId("filters").hidden = !about.filters;
  byId("grain").textContent = grain > 1000 ? `Time is in steps of ${duration(grain)}` : "";
  byId("timeline").hidden = !hasThreads;
  byId("range").hidden = !profile.end;

  const tabs = profile.events.filter(event => event.entries.length).map(event => {
    const button = byId("events").appendChild(make("button", "", event.key));
    button.onclick = () => go({ event, zoom: [] });
    return { event, button };
  });
  byId("clear").onclick = () => go({ range: undefined, window: undefined, tids: [] });

  return {
    /** @param {Model} model */
    show({ state: { event, range, tids }, sums }) {
      for (const tab of tabs) tab.button.ariaPressed = String(tab.event === event);
      const rest = event.period < event.recorded ? `, which is ${percent(event.period, event.recorded)} of ${event.name}` : "";
      byId("filters").replaceChildren("Only ", make("code", "", about.filters), `${rest}. Percentages are of these samples.`);
      const isPart = Boolean(range || tids.length);
      const only = tids.length === 1 && profile.threads.find(thread => thread.tid === tids[0]);
      const threads = only ? `${only.name} ${only.tid}` : tids.length && counted(tids.length, "thread");
      const parts = [range && duration(range[1] - range[0]), threads].filter(Boolean);
      byId("summary").replaceChildren(make("b", "", amount(event, sums.period, sums.samples)),
        isPart ? ` in ${parts.join(" of ")}: ${percent(sums.period, event.period)} of the page` : "");
      byId("clear").hidden = byId("flags").hidden = !isPart;
      // A later flag takes the place of an earlier one. With callers, `report` filters code otherwise.
      byId("flags").textContent = [
        about.filters, about.filtersCode && "--no-children", tabs.length > 1 && "-e " + shellWord(event.name),
        range && "--time " + timeFlag(profile, range), tids.length && "--tid " + tids.join(","), "--percentage relative",
      ].filter(Boolean).join(" ");
    },
  };
}
