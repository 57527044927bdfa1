// Uses a page as a person would, and leaves what it saw in the document.
(async () => {
  const seen = {};
  const all = selector => [...document.querySelectorAll("section:not([hidden]) " + selector)];
  const texts = selector => all(selector).map(element => element.textContent);
  const holding = (selector, text) => all(selector).find(element => element.textContent.includes(text));
  const shown = () => [all("h2")[0].firstChild.textContent,
    texts(".code .chosen td").join(" ").replace(/\s+/g, " ").trim()];
  const click = async element => {
    const before = location.hash, routed = new Promise(done => addEventListener("hashchange", done));
    element.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
    if (location.hash !== before) await routed;
    return shown();
  };
  try {
    seen.start = shown();
    seen.rows = texts(".functions a");
    seen.caller = await click(holding(".calls a", "outer"));
    seen.jump = await click(holding(".code a", "jmp"));
    seen.call = await click(holding(".code a", "call"));
    seen.marked = texts(".frames .match text");
    const frame = holding(".frames > svg", "owned");
    seen.frame = await click(frame.querySelector("rect"));
    seen.zoomed = frame.getAttribute("width");
    const filter = all(".functions input")[0];
    filter.value = "<SCRIPT>";
    filter.dispatchEvent(new Event("input"));
    seen.filtered = texts(".functions a");
    seen.event = await click(document.querySelector("nav a:last-child"));
  } catch (error) {
    errors.push(error.stack);
  }
  Object.assign(seen, { title: document.title, requests: performance.getEntriesByType("resource").length, errors });
  const out = document.body.appendChild(document.createElement("xmp"));
  Object.assign(out, { id: "seen", textContent: JSON.stringify(seen) });
})();
