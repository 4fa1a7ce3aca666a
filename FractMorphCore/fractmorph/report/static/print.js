// A print shows what is folded away on the screen.
let unfoldedForPrint = [];
addEventListener("beforeprint", () => {
  unfoldedForPrint = [...document.querySelectorAll("details:not([open])")];
  for (const details of unfoldedForPrint) details.open = true;
});
addEventListener("afterprint", () => unfoldedForPrint.forEach((details) => { details.open = false; }));
