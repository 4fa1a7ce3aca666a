// The viewer's controls, and the figures that follow them.
const FLICKER_MILLISECONDS = 500;
const CAPTIONS = { fixed: "Fixed", before: "Moving, before", after: "Moving, after" };
const viewer = document.getElementById("viewer");
const controls = viewer.querySelector("form");
const panes = [...viewer.querySelectorAll(".pane")];
let flickerShowsFixed = false;
let chosenLandmark = null;

const setting = (name, otherwise) => controls.elements[name]?.value ?? otherwise;
const chosenRegion = () => pictures.regions[setting("region", 0)];
const sliceTitle = (stack) => `${stack.name}, slice ${stack.numbers[stack.slice]} of ${stack.total}`;

function chosenOptions() {
  return { contours: controls.elements.contours?.checked, landmarks: setting("landmarks", "none"), chosenLandmark };
}

function chosenView() {
  const [view, when] = [setting("view"), setting("when")];
  if (view === "flicker") return flickerShowsFixed ? "fixed" : when;
  if (view === "moving") return when;
  return ["overlay", "checkerboard", "difference"].includes(view) ? `${view} ${when}` : view;
}

function drawViewer() {
  const [region, view] = [chosenRegion(), chosenView()];
  const options = { ...chosenOptions(), orientation: true, caption: CAPTIONS[view] };
  region.stacks.forEach((stack, number) => {
    const pane = panes[number];
    Object.assign(pane.querySelector("input"), { max: stack.shape[0] - 1, value: stack.slice, hidden: stack.shape[0] === 1 });
    pane.querySelector("b").textContent = sliceTitle(stack);
    drawPanel(pane.querySelector("canvas"), region, stack, view, options);
  });
  for (const legend of viewer.querySelectorAll("[data-for]")) legend.hidden = legend.dataset.for !== setting("view");
}

// Each column of a figure shows one view in every plane. A column marked `data-plain` leaves out what is drawn on top.
function drawFigures() {
  for (const column of document.querySelectorAll(".column[data-view]")) {
    const region = column.closest("#deformation") ? pictures.deformation : chosenRegion();
    const options = "plain" in column.dataset ? { landmarks: "none" } : chosenOptions();
    const orientation = !column.previousElementSibling;
    column.querySelectorAll("canvas").forEach((canvas, number) => {
      const stack = region.stacks[number];
      const caption = orientation && `${stack.name.split(",")[0]} ${stack.numbers[stack.slice]}`;
      drawPanel(canvas, region, stack, column.dataset.view, { ...options, orientation, caption });
    });
  }
}

let figureTimer;
// The figures wait until the slider rests, so that stepping stays quick.
function redraw() {
  drawViewer();
  clearTimeout(figureTimer);
  figureTimer = setTimeout(drawFigures, 200);
}

function connectPane(pane, number) {
  const [slider, canvas, enlarge] = ["input", "canvas", "button"].map((tag) => pane.querySelector(tag));
  const goTo = (slice) => {
    const stack = chosenRegion().stacks[number];
    stack.slice = Math.max(0, Math.min(stack.shape[0] - 1, slice));
    redraw();
  };
  slider.addEventListener("input", () => goTo(slider.valueAsNumber));
  canvas.addEventListener("click", () => slider.focus({ preventScroll: true }));
  // The wheel scrolls the page, as ever, until a picture has been clicked.
  canvas.addEventListener("wheel", (event) => {
    if (document.activeElement !== slider) return;
    event.preventDefault();
    goTo(slider.valueAsNumber + Math.sign(event.deltaY));
  }, { passive: false });
  enlarge.addEventListener("click", () => {
    enlarge.textContent = pane.classList.toggle("large") ? "All planes" : "Enlarge";
    for (const other of panes) other.hidden = other !== pane && pane.classList.contains("large");
    drawViewer();
  });
}

function showLandmark(number) {
  chosenLandmark = number;
  if (controls.elements.region) controls.elements.region.value = pictures.regions.length - 1;
  if (setting("landmarks") === "none") controls.elements.landmarks.value = "near";
  for (const stack of chosenRegion().stacks) stack.slice = stack.landmarkSlices[number];
  redraw();
}

function flicker() {
  if (setting("view") !== "flicker") return;
  flickerShowsFixed = !flickerShowsFixed;
  drawViewer();
}

const ready = decodePictures().then(() => {
  drawViewer();
  drawFigures();
  panes.forEach(connectPane);
  controls.addEventListener("change", redraw);
  document.querySelectorAll("#landmarks a").forEach((link, number) => link.addEventListener("click", () => showLandmark(number)));
  addEventListener("resize", redraw);
  setInterval(flicker, FLICKER_MILLISECONDS);
});
