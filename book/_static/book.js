/* What the theme lacks in a narrow space. search.js has what it lacks in searching. */

// Below this share of its drawn size, a figure's labels can't be read. It scrolls instead.
const SMALLEST_FIGURE = 0.72;
const LONGEST_UNBROKEN_NAME = 16; // characters: what fits a phone's pinned column

function keepFiguresLegible() {
  for (const image of document.querySelectorAll("article img[width]")) {
    image.style.minWidth = `${SMALLEST_FIGURE * image.getAttribute("width")}px`;
    const frame = image.closest(".frrkit-explorer") ?? image.parentElement;
    frame.classList.add("frrkit-figure");
  }
}

// A phone shows no scroll bar, so what is cut off would pass for the whole.
function markWhatScrolls() {
  const observer = new ResizeObserver((changes) => {
    for (const { target } of changes) {
      const scrolls = target.scrollWidth > target.clientWidth + 1;
      target.classList.toggle("frrkit-scrolls", scrolls);
      target.tabIndex = scrolls ? 0 : -1;
    }
  });
  const boxes = ".frrkit-figure, div.math mjx-container, .text_html, .pst-scrollable-table-container";
  document.querySelectorAll(`article :is(${boxes})`).forEach((box) => observer.observe(box));
}

// Printed columns keep their lines, and printed sentences may wrap.
function wrapPrintedSentences() {
  for (const printed of document.querySelectorAll("article .cell_output pre")) {
    printed.classList.toggle("frrkit-sentences", !/\S {2}/.test(printed.textContent));
  }
}

// A row's first cell is not in the first column while a cell above it spans that row.
function pinFirstColumns() {
  for (const table of document.querySelectorAll("article table")) {
    let spanned = 0;
    for (const { cells } of table.rows) {
      if (spanned-- > 0 || !cells.length) continue;
      cells[0].classList.add("frrkit-first-column");
      spanned = cells[0].rowSpan - 1;
    }
  }
}

// One long name or address would otherwise squeeze its table's other columns to a word's width.
function breakLongNamesInTables() {
  for (const name of document.querySelectorAll("article td span.pre")) {
    if (name.textContent.length <= LONGEST_UNBROKEN_NAME) continue;
    const pieces = name.textContent.split(/(?<=[/_.=])/);
    name.replaceChildren(...pieces.flatMap((piece) => [piece, document.createElement("wbr")]));
    name.style.whiteSpace = "normal";
  }
}

// The theme closes a drawer only by leaving the page.
function closeDrawerAfterPick(event) {
  event.target.closest("dialog a[href*='#']")?.closest("dialog").close();
}

document.addEventListener("click", closeDrawerAfterPick);
document.addEventListener("DOMContentLoaded", () => {
  keepFiguresLegible();
  pinFirstColumns();
  wrapPrintedSentences();
  breakLongNamesInTables();
});
window.addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  markWhatScrolls();
});
