// The range of time: its fields, its buttons, its keys and its axis.
import { toSlices } from "./address.js";
import { byId, inputById, make, onKeys } from "./dom.js";

/** The time that the lanes show.
 * @param {Profile} profile @param {State} state @returns {Span} */
export const shownSpan = (profile, state) => state.window ?? [0, profile.end];

/** Round times, about 90 pixels apart.
 * @param {Span} span @param {number} width */
export function axisTicks([from, to], width) {
  const least = (to - from) * 90 / width, power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find(factor => factor * power >= least) ?? 10), ticks = [];
  const [unit, size] = to >= 1e9 ? ["s", 1e9] : ["ms", 1e6], digits = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  for (let count = 0; count <= width / 90; count++) {
    const time = (Math.ceil(from / step) + count) * step, x = (time - from) / (to - from) * width;
    const text = `${(time / size).toFixed(digits)} ${unit}`;
    if (x + 7 * text.length > width) break;
    ticks.push(make("span", "", text));
    ticks[count].style.left = x + "px";
  }
  return ticks;
}

/** @param {Profile} profile @param {Go} go */
export function rangeControls(profile, go) {
  const fields = [inputById("from"), inputById("to")], { grain } = profile.embedded;
  /** @type {State} */
  let state;

  const zoomIn = () => state.range && go({ window: state.range });
  function zoomOut() {
    const [from, to] = shownSpan(profile, state), window = toSlices(profile, 2 * from - to, 2 * to - from);
    go({ window: window && window[1] - window[0] < profile.end ? window : undefined });
  }

  /** Moves the range by a twentieth of the lanes, or with Shift its end alone.
   * @param {number} sign */
  const nudge = sign => (/** @type {KeyboardEvent} */ event) => {
    const [start, end] = shownSpan(profile, state), step = Math.ceil((end - start) / 20 / grain) * grain;
    if (!state.range) return go({ range: toSlices(profile, start, start + step) }, "nudge");
    const [from, to] = state.range, shift = Math.max(Math.min(0, start - from), Math.min(Math.max(0, end - to), sign * step));
    const range = event.shiftKey ? toSlices(profile, from, to + sign * step) : toSlices(profile, from + shift, to + shift);
    return go({ range: range ?? state.range }, "nudge");
  };

  /** A field is empty where the range reaches an end of the recording.
   * @param {State} next */
  function show(next) {
    const isNew = !state || String(state.range) !== String(next.range), ends = [0, profile.end];
    const seconds = (/** @type {number} */ time) => String(Number((time / 1e9).toFixed(6)));
    state = next;
    for (const [at, field] of isNew ? fields.entries() : []) {
      const time = state.range?.[at] ?? ends[at];
      Object.assign(field, { value: time === ends[at] ? "" : seconds(time), placeholder: seconds(ends[at]), ariaInvalid: null });
      field.style.minWidth = (field.value || field.placeholder).length + 1.5 + "ch";
    }
    inputById("zoom-in").disabled = !state.range || String(state.range) === String(state.window);
    inputById("zoom-out").disabled = !state.window;
  }

  for (const field of fields) {
    field.addEventListener("change", () => {
      const [from, to] = fields.map(it => Math.round(1e9 * Number((it.value || it.placeholder).replace(",", "."))));
      const range = toSlices(profile, from, to);
      // A start after the end stays as it was typed, since the end may be typed next.
      fields.forEach(it => it.ariaInvalid = range ? null : "true");
      if (range) go({ range: fields.some(it => it.value) ? range : undefined }, "typed range");
    });
  }
  byId("zoom-in").onclick = zoomIn;
  byId("zoom-out").onclick = zoomOut;
  onKeys(byId("tracks"), { "ArrowLeft": nudge(-1), "ArrowRight": nudge(1), "+": zoomIn, "=": zoomIn, "-": zoomOut });
  return { show };
}
