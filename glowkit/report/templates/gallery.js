// The filters, and one page of cards at a time.

const PAGE_SIZE = 36;
const filters = byId("filters");
// Each new one abandons the last, whose files may still be loading.
let selection = { numbers: [] };
let drawing = null;

function cardOf(row) {
  const glowing = row.status === "accepted" && row.peak_luminous_ratio != null;
  return element("button", { className: "card", onclick: () => showDetails(row) },
    previewOf(row),
    element("b", { title: titleOf(row) }, titleOf(row)),
    element("span", {},
      verdictOf(row),
      glowing && element("span", { className: "note" }, ` · ${FORMATS.share(row.peak_luminous_ratio)} glows`)),
    element("span", { className: row.reason ? "note detail" : "note" }, row.reason ? row.detail : row.author));
}

function showCount() {
  const { numbers, searched = 1 } = selection;
  const progress = searched < 1 ? `, with ${Math.floor(100 * searched)}% searched` : "";
  const [found, all] = [numbers.length, DATA.gallery.count].map(FORMATS.number);
  byId("count").textContent = `${found} of ${all} assets${progress}`;
  const pages = Math.max(Math.ceil(numbers.length / PAGE_SIZE), 1);
  byId("pages").textContent = FORMATS.number(pages);
  byId("previous").disabled = selection.page <= 1;
  byId("next").disabled = selection.page >= pages;
}

async function showPage(wanted) {
  const { numbers } = selection;
  const page = Math.max(Math.min(Math.floor(wanted) || 1, Math.ceil(numbers.length / PAGE_SIZE)), 1);
  byId("page").value = selection.page = page;
  showCount();
  const mine = (drawing = {});
  const rows = await Promise.all(numbers.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(rowAt));
  if (mine === drawing) byId("cards").replaceChildren(...rows.map(cardOf));
}

async function applyFilters() {
  const mine = (selection = { numbers: [], page: 1 });
  const { tags, text } = filters.elements;
  const wishes = [...filters.querySelectorAll("select")]
    .filter(({ value }) => value)
    .map(({ name, value }) => [name, value.slice(1)]);
  if (tags.value) wishes.push(["tags", tags.value]);
  const numbers = await rowsWith(wishes);
  if (mine !== selection) return;
  const wanted = text.value.trim();
  if (!wanted || !numbers.length) {
    mine.numbers = numbers;
    return showPage(1);
  }
  await showPage(1);
  for await (const { found, share } of search(numbers, wanted)) {
    if (mine !== selection) return;
    const hadRoom = mine.numbers.length < mine.page * PAGE_SIZE;
    mine.numbers.push(...found);
    mine.searched = share;
    await (hadRoom && found.length ? showPage(mine.page) : showCount());
  }
}

let jobsUnderWay = 0;
async function whileBusy(job) {
  byId("cards").setAttribute("aria-busy", ++jobsUnderWay > 0);
  await job().catch((error) => (byId("count").textContent = error.message));
  byId("cards").setAttribute("aria-busy", --jobsUnderWay > 0);
}

function clearFilters() {
  for (const field of filters.querySelectorAll("input, select")) field.value = "";
}

/** From a reason in the funnel, a word in the cloud, or a chip on an asset. */
function filterBy({ facet, value, accepted }) {
  clearFilters();
  if (accepted !== undefined) filters.elements.status.value = "=accepted";
  const field = filters.elements[facet];
  field.value = field.options ? `=${value}` : value;
  if (!field.value) field.add?.(new Option(value, `=${value}`, false, true)); // A rare one.
  byId("details").close();
  byId("gallery").scrollIntoView();
  whileBusy(applyFilters);
}

filters.oninput = () => whileBusy(applyFilters);
filters.onsubmit = (event) => event.preventDefault();
filters.onreset = () => {
  clearFilters();
  whileBusy(applyFilters);
};
byId("previous").onclick = () => whileBusy(() => showPage(selection.page - 1));
byId("next").onclick = () => whileBusy(() => showPage(selection.page + 1));
byId("page").onchange = ({ target }) => whileBusy(() => showPage(target.valueAsNumber));
document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-facet]");
  if (button) filterBy(button.dataset);
});
whileBusy(applyFilters);
