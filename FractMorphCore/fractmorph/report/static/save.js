// Saves a figure as one PNG picture, laid out as it is on the screen.
const SAVED_SHARPNESS = 2;
const SAVED_MARGIN = 8;

// A plot takes its look from the page's styles, which a picture of it must carry itself.
async function plotAsImage(plot, box) {
  const copy = plot.cloneNode(true);
  copy.setAttribute("width", box.width);
  copy.prepend(document.querySelector("style").cloneNode(true));
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(copy))}`;
  await image.decode();
  return image;
}

function paintBackground(context, element, box) {
  const style = getComputedStyle(element);
  const stops = style.backgroundImage.match(/rgb\(.*?\)/g);
  context.fillStyle = stops ? context.createLinearGradient(box.left, 0, box.right, 0) : style.backgroundColor;
  stops?.forEach((colour, number) => context.fillStyle.addColorStop(number / (stops.length - 1), colour));
  context.fillRect(box.x, box.y, box.width, box.height);
}

// Word by word, so that lines break where they do on the screen.
function paintText(context, element) {
  const { fontWeight, fontSize, fontFamily, color } = getComputedStyle(element);
  Object.assign(context, { font: `${fontWeight} ${fontSize} ${fontFamily}`, fillStyle: color, textBaseline: "middle" });
  for (const node of [...element.childNodes].filter((child) => child instanceof Text)) {
    for (const word of node.data.matchAll(/\S+/g)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const box = range.getBoundingClientRect();
      context.fillText(word[0], box.x, box.y + box.height / 2);
    }
  }
}

async function figureAsCanvas(figure) {
  const content = figure.querySelector(".content");
  const whole = content.getBoundingClientRect();
  const canvas = document.createElement("canvas");
  canvas.width = (whole.width + 2 * SAVED_MARGIN) * SAVED_SHARPNESS;
  canvas.height = (whole.height + 2 * SAVED_MARGIN) * SAVED_SHARPNESS;
  const context = canvas.getContext("2d");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.scale(SAVED_SHARPNESS, SAVED_SHARPNESS);
  context.translate(SAVED_MARGIN - whole.x, SAVED_MARGIN - whole.y);
  const plots = [];
  for (const element of content.querySelectorAll(":not(svg *, button, input)")) {
    const box = element.getBoundingClientRect();
    if (!box.height) continue;
    if (element instanceof SVGElement) {
      plots.push([element, box]);
    } else if (element instanceof HTMLCanvasElement) {
      context.drawImage(element, box.x, box.y, box.width, box.height);
    } else {
      paintBackground(context, element, box);
      paintText(context, element);
    }
  }
  for (const [plot, box] of plots) context.drawImage(await plotAsImage(plot, box), box.x, box.y, box.width, box.height);
  return canvas;
}

for (const button of document.querySelectorAll("button.save")) {
  button.addEventListener("click", async () => {
    const figure = button.closest("figure");
    const canvas = await figureAsCanvas(figure);
    Object.assign(document.createElement("a"), { href: canvas.toDataURL(), download: `${figure.id}.png` }).click();
  });
}
