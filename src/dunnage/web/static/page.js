"use strict";
// All content is in the markup. This only narrows it, unfolds it and traces arrows.

const MOST_SHOWN = 300;
const all = (parent, selector) => [...parent.querySelectorAll(selector)];

function makeSearchable(section) {
  const [input, layer, flag, output, more, empty] = [
    "input", "[name=layer]", "[name=flag]", "output", ".tools button", ".empty",
  ].map((selector) => section.querySelector(selector));
  let groups; // indexed at the first search, so that the page opens without it
  let narrowed = false;

  const index = () => all(section, "details").map((element) => ({
    element,
    name: element.dataset.name.toLowerCase(),
    tables: all(element, ":scope > table"),
    rows: all(element, "[data-flags]").map((row) => ({
      element: row,
      text: `${element.dataset.name} ${row.textContent}`.toLowerCase(),
      flags: row.dataset.flags.split(" "),
    })),
  }));

  function narrow(most) {
    groups ??= index();
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    const has = (text) => words.every((word) => text.includes(word));
    if (!narrowed) for (const group of groups) group.wasOpen = group.element.open;
    narrowed = Boolean(words.length || layer.value || flag.value);
    let found = 0;
    for (const { element, name, tables, rows, wasOpen } of groups) {
      const inLayer = !layer.value || element.dataset.layer === layer.value;
      let any = inLayer && !rows.length && !flag.value && has(name);
      for (const row of rows) {
        const matches = inLayer && has(row.text) && (!flag.value || row.flags.includes(flag.value));
        row.element.hidden = narrowed && !(matches && ++found <= most);
        any ||= !row.element.hidden;
      }
      for (const table of tables) table.hidden = !table.querySelector("[data-flags]:not([hidden])");
      element.hidden = narrowed && !any;
      element.open = narrowed ? any : wasOpen;
    }
    more.hidden = found <= most;
    empty.hidden = groups.some((group) => !group.element.hidden);
    const matches = `${found.toLocaleString("en")} ${found === 1 ? "match" : "matches"}`;
    output.value = !narrowed ? "" : more.hidden ? matches : `First ${most} of ${matches}`;
  }

  section.querySelector(".tools").hidden = false;
  section.addEventListener("input", () => narrow(MOST_SHOWN));
  section.addEventListener("reset", () => {
    input.value = layer.value = flag.value = "";
    narrow(MOST_SHOWN);
  });
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape") section.dispatchEvent(new Event("reset"));
  });
  more.addEventListener("click", () => {
    narrow(Infinity);
    input.focus();
  });
  addEventListener("beforeprint", () => narrowed && narrow(Infinity));
}

function makeTraceable(graph) {
  const [arrows, boxes] = [all(graph, ".arrow"), all(graph, ".box")];
  function trace(name) {
    const near = new Set([name]);
    for (const { classList, dataset: { source, target } } of arrows) {
      if (classList.toggle("near", source === name || target === name)) near.add(source).add(target);
    }
    for (const box of boxes) box.classList.toggle("near", near.has(box.dataset.name));
    graph.classList.toggle("tracing", name !== undefined);
  }
  for (const type of ["mouseover", "focusin"]) {
    graph.addEventListener(type, (event) => trace(event.target.closest(".box")?.dataset.name));
  }
  for (const type of ["mouseleave", "focusout"]) graph.addEventListener(type, () => trace());
}

function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.tagName !== "DETAILS") return;
  if (target.hidden) target.closest(".searchable").dispatchEvent(new Event("reset"));
  target.open = true;
}

all(document, ".searchable").forEach(makeSearchable);
all(document, ".graph").forEach(makeTraceable);
unfold(location.hash);

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link) unfold(link.getAttribute("href"));
});

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  const inView = all(document, "article").find((each) => each.getBoundingClientRect().bottom > 80);
  (inView ?? document).querySelector("input")?.focus();
  event.preventDefault();
});

addEventListener("beforeprint", () => {
  const folded = all(document, "details:not([open])");
  for (const each of folded) each.open = true;
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});
