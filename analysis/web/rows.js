// A list that has elements only for the rows in view, and a cursor for the keyboard.
import { make, onKeys } from "./dom.js";

/** A screen reader follows the cursor by an ID. */
let lastRowId = 0;

/** @template T */
export class RowList {
  /** @type {T[]} */
  items = [];
  cursor = -1;
  /** @type {Map<number, HTMLElement>} */
  #shown = new Map();
  #body = make("div", "rows");

  /** What `box` holds already stays above the rows.
   * @param {HTMLElement} box @param {number} height @param {(item: T) => HTMLElement} draw
   * @param {(item: T) => void} [onMove] Called when a key has moved the cursor. */
  constructor(box, height, draw, onMove) {
    this.box = Object.assign(box, { tabIndex: 0, role: "listbox" });
    this.height = height;
    this.draw = draw;
    box.append(this.#body);
    box.addEventListener("scroll", () => this.#fill());
    const page = () => Math.max(1, Math.floor(this.#room() / height) - 1);
    /** @param {() => number} step */
    const move = step => () => {
      if (!this.items.length) return;
      this.moveTo(Math.max(0, Math.min(this.items.length - 1, this.cursor + step())), "nearest");
      onMove?.(this.items[this.cursor]);
    };
    onKeys(box, {
      ArrowDown: move(() => 1), ArrowUp: move(() => -1), PageDown: move(page), PageUp: move(() => -page()),
      End: move(() => Infinity), Home: move(() => -Infinity),
    });
  }

  /** Draws the rows anew.
   * @param {T[]} items */
  show(items = this.items) {
    this.items = items;
    this.#body.style.height = items.length * this.height + "px";
    this.#body.replaceChildren();
    this.#shown.clear();
    this.#fill();
  }

  /** @param {number} index @param {"nearest" | "center"} where Where its row goes, if it is out of view. */
  moveTo(index, where) {
    this.cursor = index;
    const top = index * this.height, least = top + this.height - this.#room(), now = this.box.scrollTop;
    const margin = where === "center" ? this.height : 0;
    if (index >= 0 && (now > top - margin || now < least + margin)) {
      this.box.scrollTop = where === "center" ? Math.round((top + least) / 2 / this.height) * this.height
        : Math.max(least, Math.min(top, now));
    }
    this.#fill();
  }

  /** @param {Event} event @returns {T | undefined} */
  itemAt(event) {
    for (const [index, row] of this.#shown) {
      if (row.contains(/** @type {Node} */ (event.target))) return this.items[index];
    }
    return undefined;
  }

  #room = () => this.box.clientHeight - this.#body.offsetTop;

  #fill() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / this.height) - 2);
    const end = Math.min(this.items.length, first + Math.ceil(this.#room() / this.height) + 5);
    for (const [index, row] of this.#shown) {
      if (index >= first && index < end) continue;
      row.remove();
      this.#shown.delete(index);
    }
    /** @type {HTMLElement | null} */
    let next = null;
    for (let index = end - 1; index >= first; index--) {
      let row = this.#shown.get(index);
      if (!row) {
        row = Object.assign(this.draw(this.items[index]), { id: "row" + ++lastRowId, role: "option" });
        Object.assign(row.style, { top: index * this.height + "px", height: this.height + "px" });
        this.#shown.set(index, this.#body.insertBefore(row, next));
      }
      row.classList.toggle("cursor", index === this.cursor);
      next = row;
    }
    this.box.setAttribute("aria-activedescendant", this.#shown.get(this.cursor)?.id ?? "");
  }
}
