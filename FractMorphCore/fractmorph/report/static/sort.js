// Sorts the table of cases. Each case is a tbody, so that its reasons move with it.
const collator = new Intl.Collator(undefined, { numeric: true });
const headings = [...document.querySelectorAll("#cases th")];

// Empty cells come last in either direction.
function sortBy(heading, column) {
  const table = heading.closest("table");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const compare = heading.matches(".text, .name") ? collator.compare : (a, b) => a - b;
  const cases = [...table.tBodies].map((body) => {
    const cell = body.rows[0].cells[column];
    return { body, key: cell.dataset.value ?? cell.textContent };
  });
  cases.sort((a, b) => (a.key === "") - (b.key === "") || sign * compare(a.key, b.key));
  for (const { body } of cases) table.append(body);
  for (const other of headings) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
