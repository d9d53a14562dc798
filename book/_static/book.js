/* What the theme lacks on a phone. search.js has what it lacks in searching. */

// Below this share of its drawn size, a figure's labels can't be read. It scrolls instead.
const SMALLEST_FIGURE = 0.72;

function keepFiguresLegible() {
  for (const image of document.querySelectorAll("article img[width]")) {
    image.style.minWidth = `${SMALLEST_FIGURE * image.getAttribute("width")}px`;
    const frame = image.closest(".frrkit-explorer") ?? image.parentElement;
    frame.classList.add("frrkit-figure");
  }
  const markOverflow = new ResizeObserver((changes) => {
    for (const { target } of changes) {
      const scrolls = target.scrollWidth > target.clientWidth + 1;
      target.classList.toggle("frrkit-scrolls", scrolls);
      target.tabIndex = scrolls ? 0 : -1;
    }
  });
  document.querySelectorAll(".frrkit-figure").forEach((frame) => markOverflow.observe(frame));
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

// The theme closes a drawer only by leaving the page.
function closeDrawerAfterPick(event) {
  event.target.closest("dialog a[href*='#']")?.closest("dialog").close();
}

document.addEventListener("click", closeDrawerAfterPick);
document.addEventListener("DOMContentLoaded", () => {
  keepFiguresLegible();
  pinFirstColumns();
});
