// A table or a picture that is wider than the page scrolls in its frame, under a line that says so.
function cueAbove(frame) {
  const cue = document.createElement("p");
  cue.className = "scroll-cue";
  frame.before(cue);
  return cue;
}

addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll("article table")) {
    const frame = table.parentElement, cue = cueAbove(frame), heads = [...table.rows[0].cells];
    frame.classList.add("container", "table-wrapper");  // furo wraps the tables of Markdown, but not those of pandas
    new ResizeObserver(() => {
      cue.hidden = !frame.classList.toggle("scrolls", table.offsetWidth > frame.clientWidth + 1);
      const rows = frame.scrollHeight > frame.clientHeight + 1 ? " and rows ↓" : "";
      cue.textContent = `Scroll the table for more columns →${rows}`;
      const names = heads[0].offsetWidth, lastColumn = table.offsetWidth - heads.at(-1).offsetWidth;
      frame.style.setProperty("--names", `${names}px`);
      frame.style.setProperty("--reach", `${lastColumn - names + frame.clientWidth}px`);
    }).observe(frame);
  }
  for (const frame of document.querySelectorAll("article .picture")) {
    const cue = cueAbove(frame);
    cue.textContent = "Scroll the picture for more →";
    const watcher = new ResizeObserver(() => (cue.hidden = frame.scrollWidth <= frame.clientWidth + 1));
    watcher.observe(frame);
    watcher.observe(frame.querySelector("img"));
  }
});
