// A table that is wider than the page gets the class `scrolls`, and a line above it that says so.
addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll("article table")) {
    const frame = table.parentElement, cue = document.createElement("p");
    frame.classList.add("container", "table-wrapper");  // furo wraps the tables of Markdown, but not those of pandas
    cue.className = "scroll-cue";
    frame.before(cue);
    new ResizeObserver(() => {
      cue.hidden = !frame.classList.toggle("scrolls", frame.scrollWidth > frame.clientWidth + 1);
      const rows = frame.scrollHeight > frame.clientHeight + 1 ? " and rows ↓" : "";
      cue.textContent = `Scroll the table for more columns →${rows}`;
    }).observe(frame);
  }
});
