// Turns figures and functions into text.
import { make } from "./dom.js";

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  const share = 100 * part / (whole || 1);
  // As in a report, a tie such as 3.125 goes to the even digit. `toFixed` would round it up.
  return (share * 8 % 4 === 1 ? share - 0.001 : share).toFixed(2) + "%";
}

const grouped = new Intl.NumberFormat("en-US");

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${grouped.format(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} nanoseconds */
export function duration(nanoseconds) {
  const [unit, size] = nanoseconds >= 1e9 ? ["s", 1e9] : nanoseconds >= 1e6 ? ["ms", 1e6] : ["\u00b5s", 1e3];
  return `${grouped.format(Number((nanoseconds / size).toPrecision(4)))} ${unit}`;
}

/** @param {SampledEvent} event @param {number} period @param {number} samples */
export const amount = (event, period, samples) =>
  `${event.isTime ? duration(period) : counted(period, "event")}, ${counted(samples, "sample")}`;

/** A percentage over a bar of that length.
 * @param {number} part @param {number} whole */
export function shareCell(part, whole) {
  const cell = make("span", "share", part ? percent(part, whole) : "");
  cell.style.setProperty("--share", percent(part, whole));
  return cell;
}

/** What tells a function from others of its name.
 * @param {Func} func */
export const noteOf = func => func.copy && (func.kind === "unknown" ? " " + func.copy : ` (${func.copy})`);

/** @param {Func} func */
export function nameCell(func) {
  return Object.assign(make("span", "name", func.name, make("span", "faint", noteOf(func))), { title: func.name });
}
