// The slider above a picture chooses among its saved frames.
addEventListener("input", ({target}) => {
  const frames = target.closest(".frames");
  if (!frames) return;
  const [value, address] = JSON.parse(frames.dataset.frames)[target.value];
  frames.querySelector("output").textContent = value;
  frames.querySelector("img").src = address;
});
