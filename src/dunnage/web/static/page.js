"use strict";
// All content is in the markup. This only narrows it, unfolds it, traces arrows and compares
// revisions.

const MOST_SHOWN = 300;
const all = (parent, selector) => [...parent.querySelectorAll(selector)];
const create = (tag, textContent, className = "") =>
  Object.assign(document.createElement(tag), { textContent, className });

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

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
    if (event.key !== "Escape") return;
    section.dispatchEvent(new Event("reset"));
    saveControls();
  });
  more.addEventListener("click", () => {
    narrow(Infinity);
    input.focus();
  });
  addEventListener("beforeprint", () => narrowed && narrow(Infinity));
}

function makeTraceable(graph) {
  const [arrows, boxes, caption] = [all(graph, ".arrow"), all(graph, ".box, .dot"), graph.querySelector(".trace")];
  const [hint, leaving] = [caption.textContent, groupBy(arrows, (each) => each.dataset.source)];
  caption.hidden = false;
  function trace(name) {
    const reached = new Set([name]); // a loop over a set also visits what is added to it
    for (const each of reached) for (const arrow of leaving.get(each) ?? []) reached.add(arrow.dataset.target);
    const near = new Set(reached);
    for (const { classList, dataset: { source, target } } of arrows) {
      if (classList.toggle("near", reached.has(source) || target === name)) near.add(source);
      classList.toggle("upstream", target === name);
    }
    for (const box of boxes) box.classList.toggle("near", near.has(box.dataset.name));
    graph.classList.toggle("tracing", name !== undefined);
    const downstream = all(graph, ".box").map((box) => box.dataset.name).filter((each) => each !== name && reached.has(each));
    if (name === undefined) caption.textContent = hint;
    else if (!downstream.length) caption.textContent = `Nothing is downstream of ${name}.`;
    else caption.textContent = `Downstream of ${name} (${downstream.length}): ${downstream.join(", ")}`;
  }
  for (const type of ["mouseover", "focusin"]) {
    graph.addEventListener(type, (event) => trace(event.target.closest(".box")?.dataset.name));
  }
  for (const type of ["mouseleave", "focusout"]) graph.addEventListener(type, () => trace());
}

// The difference between two revisions is the sum of what the revisions after the first one changed.
function makeComparable(section) {
  const [tools, result] = [section.querySelector(".tools"), section.querySelector(".comparison")];
  if (!tools) return;
  const revisionOf = (node) => Number(node.closest("details").dataset.revision);

  function merged(revisions, selector, mergeRows) {
    const tables = revisions.flatMap((each) => all(each, selector));
    const byKey = groupBy(tables.flatMap((each) => all(each, "[data-key]")), (row) => row.dataset.key);
    const rows = [...byKey.values()].map(mergeRows).filter(Boolean);
    if (!rows.length) return [];
    const table = tables[0].cloneNode();
    table.append(tables[0].tHead.cloneNode(true));
    table.createTBody().append(...rows.sort((a, b) => (a.dataset.rank ?? 0) - (b.dataset.rank ?? 0)));
    return [table];
  }

  function firstAndLast(rows) {
    const row = rows[0].cloneNode(true);
    row.cells[2].replaceWith(rows.at(-1).cells[2].cloneNode(true));
    const isBack = row.cells[1].textContent === row.cells[2].textContent;
    return isBack && !("hidden" in row.dataset) ? null : row;
  }

  function everyChange(rows) {
    const row = rows[0].cloneNode(true);
    row.dataset.rank = Math.min(...rows.map((each) => each.dataset.rank));
    row.cells[2].replaceChildren(...rows.map((each) => {
      const change = each.cells[2].firstElementChild.cloneNode(true);
      change.append(create("span", ` in revision ${revisionOf(each)}`, "quiet"));
      return change;
    }));
    return row;
  }

  function compare() {
    const [from, to] = all(tools, "select").map((each) => Number(each.value)).sort((a, b) => a - b);
    result.hidden = !from || from === to;
    if (result.hidden) return;
    const between = all(section, "details").reverse().filter((each) => revisionOf(each) > from && revisionOf(each) <= to);
    const remark = (text, chosen) => chosen.length ? [create("p", `${text} ${chosen.map(revisionOf).join(", ")}.`, "remark warn")] : [];
    const tables = [...merged(between, ".values", firstAndLast), ...merged(between, ".made", everyChange)];
    result.replaceChildren(
      create("h3", `From revision ${from} to revision ${to}`),
      ...remark("Not all changes are recorded for revision", between.filter((each) => !("whole" in each.dataset))),
      ...remark("Only part of the plan was applied in revision", between.filter((each) => !["succeeded", "refused"].includes(each.dataset.result) && !("stopped" in each.dataset))),
      ...(tables.length ? tables : [create("p", "No change is recorded between them.", "remark")]),
    );
  }

  tools.hidden = false;
  section.addEventListener("input", compare);
}

// Each entry of the browser's history keeps the filters as they were, so that Back restores them.
const controls = all(document, ".tools :is(input, select)");
const saveControls = () => history.replaceState(controls.map((each) => each.value), "");

function restoreControls() {
  if (history.state?.length !== controls.length) return saveControls();
  const changed = controls.filter((each, index) => each.value !== history.state[index]);
  controls.forEach((each, index) => (each.value = history.state[index]));
  for (const each of changed) each.closest("section").dispatchEvent(new Event("input"));
}

function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target?.tagName !== "DETAILS") return;
  if (target.hidden) target.closest(".searchable").dispatchEvent(new Event("reset"));
  target.open = true;
}

all(document, ".searchable").forEach(makeSearchable);
all(document, ".graph").forEach(makeTraceable);
all(document, ".history").forEach(makeComparable);
unfold(location.hash);

addEventListener("input", saveControls);
addEventListener("pageshow", restoreControls);
addEventListener("popstate", restoreControls);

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
