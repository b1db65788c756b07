"use strict";
// Sorts every table by its headings, and filters those that have a search box.

const collator = new Intl.Collator("en", { numeric: true });

// The first click sorts numbers descending, and text ascending. A cell with no number is last either way.
function sort(table, heading) {
  const isNumber = heading.classList.contains("number");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumber;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const sign = descending ? -1 : 1;
  const key = (cell) => (isNumber ? Number(cell.dataset.value) : cell.textContent);
  const compare = isNumber
    ? (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * (a - b) || 0
    : (a, b) => sign * collator.compare(a, b);
  const keyed = Array.from(table.tBodies[0].rows, (row) => [key(row.cells[heading.cellIndex]), row]);
  const sorted = document.createElement("tbody");
  for (const [, row] of keyed.sort(([a], [b]) => compare(a, b))) sorted.append(row);
  table.tBodies[0].replaceWith(sorted);
}

// Shows the first rows that hold every word of the search box.
function filter(box) {
  const words = box.querySelector("input").value.toLowerCase().split(/\s+/);
  const limit = Number(box.dataset.shown);
  const rows = Array.from(box.querySelector("tbody").rows);
  let matches = 0;
  for (const row of rows) {
    row.words ??= Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => row.words.includes(word)) || ++matches > limit;
  }
  box.querySelector("output").value = `${Math.min(matches, limit)} of ${rows.length} rows`;
  box.querySelector(".all").hidden = matches <= limit;
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    sort(heading.closest("table"), heading);
    const box = heading.closest(".filtered");
    if (box) filter(box);
  });
}

for (const box of document.querySelectorAll(".filtered")) {
  box.querySelector("input").addEventListener("input", () => filter(box));
  box.querySelector(".all").addEventListener("click", () => {
    box.dataset.shown = Infinity;
    filter(box);
  });
  filter(box);
}
