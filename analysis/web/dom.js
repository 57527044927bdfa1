// Makes elements. A name from the recording only ever becomes a text node or a property.

/** @type {<T extends keyof HTMLElementTagNameMap>(tag: T, className?: string, ...children: (Node | string)[])
 *    => HTMLElementTagNameMap[T]} */
export const make = (tag, className = "", ...children) => {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
};

/** @param {string} id */
export const byId = id => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const inputById = id => /** @type {HTMLInputElement} */ (byId(id));

/** Sizes a canvas to its box, and gives a context that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function clearCanvas(canvas, width, height, ratio = devicePixelRatio) {
  canvas.width = Math.max(1, Math.round(width * ratio));
  canvas.height = Math.max(1, Math.round(height * ratio));
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(ratio, ratio);
  return pen;
}

/** @type {Map<string, string>} */
const colors = new Map();

/** A colour of the style sheet, which differs in dark mode.
 * @param {string} name */
export function colorOf(name) {
  if (!colors.has(name)) colors.set(name, getComputedStyle(document.body).getPropertyValue("--" + name));
  return colors.get(name) ?? "";
}

export const forgetColors = () => colors.clear();

/** Shows some lines beside the pointer, or with none hides them.
 * @param {MouseEvent} pointer @param {(Node | string)[]} [lines] */
export function showTip(pointer, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(...lines.map(line => make("div", "", line)));
  const isLow = pointer.clientY + tip.offsetHeight + 24 > innerHeight;
  tip.style.left = Math.max(4, Math.min(pointer.clientX + 12, innerWidth - tip.offsetWidth - 20)) + "px";
  tip.style.top = Math.max(4, pointer.clientY + (isLow ? -tip.offsetHeight - 12 : 18)) + "px";
}

/** Keeps the last result, for as long as its inputs stay the same.
 * @template T
 * @returns {(inputs: unknown[], work: () => T) => T} */
export function lastResult() {
  /** @type {{ inputs: unknown[], result: T } | undefined} */
  let last;
  return (inputs, work) => {
    if (!last || last.inputs.some((input, at) => input !== inputs[at])) last = { inputs, result: work() };
    return last.result;
  };
}

/** Runs the action that is named after a key.
 * @param {HTMLElement} element @param {Record<string, (event: KeyboardEvent) => void>} actions */
export function onKeys(element, actions) {
  element.addEventListener("keydown", event => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  });
}
