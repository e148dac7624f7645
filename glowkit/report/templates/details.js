// One asset: its verdict, its measurements against the thresholds, its pictures and its credits.

const tableRow = (heading, ...cells) => element("tr", {}, element("th", {}, heading), ...cells);
const cell = (content, className = "") => element("td", { className }, content);
const verdictOf = (row) => element("span", { className: row.status }, row.reason ?? row.status);
let shownRow = null;

function checkedValue(row, { column, index, extreme, equals }) {
  let value = Object.hasOwn(row, column) ? row[column] : null;
  if (value === null) return null;
  if (index !== null) value = value.at(index);
  if (extreme !== null) value = Math[extreme](...value);
  return equals === null ? value : value === equals;
}

function ruleOf({ rule, unit, least, most }) {
  if (rule || unit === "flag") return rule ?? (least ? "needed" : "not allowed");
  const format = FORMATS[unit];
  if (least === null) return `at most ${format(most)}`;
  return most === null ? `at least ${format(least)}` : `${format(least)} to ${format(most)}`;
}

function checkRows(row) {
  return DATA.checks.flatMap((check) => {
    const value = checkedValue(row, check);
    if (value === null) return [];
    const shown = cell(FORMATS[check.unit](value));
    if (check.exempt_origin === row.origin) {
      return tableRow(check.label, shown, cell(`not judged in ${row.origin}`), cell(""));
    }
    if (check.least === null && check.most === null) {
      return tableRow(check.label, shown, cell(check.rule ?? ""), cell(""));
    }
    const isOutside = value < (check.least ?? -Infinity) || value > (check.most ?? Infinity);
    const mark = isOutside ? cell("✗", "bad") : cell("✓", "good");
    return tableRow(check.label, shown, cell(ruleOf(check)), mark);
  });
}

function ratioTable(row) {
  if (!row.luminous_ratios) return [];
  const [min_ratio, max_ratio] = DATA.limits.peak_luminous_ratio;
  const ratioCell = (ratio) =>
    cell((100 * ratio).toFixed(1), ratio > max_ratio ? "over" : ratio < min_ratio ? "under" : "within");
  const rows = DATA.strengths.map((strength, index) => {
    const heading = `${strength}${row.valid_strengths.includes(strength) ? "\u00a0✓" : ""}`;
    return tableRow(heading, row.luminous_ratios[index].map(ratioCell));
  });
  const range = `${FORMATS.share(min_ratio)} to ${FORMATS.share(max_ratio)}`;
  return [
    note(`Luminous area in %, by strength and view, at ${row.luminous_resolution} px. In range: ${range}.`),
    element("table", {}, tableRow("", DATA.views.map((view) => element("th", {}, spaced(view)))), rows),
  ];
}

function factRows(row) {
  const chips = (facet, values) => {
    const buttons = values.filter(Boolean).map((value) => {
      const button = element("button", { className: "chip" }, value);
      Object.assign(button.dataset, { facet, value });
      return button;
    });
    return buttons.length && element("div", { className: "chips" }, buttons);
  };
  // Any other kind of address could run a script.
  const isWebPage = /^https?:\/\//i.test(row.url ?? "");
  const facts = {
    Author: row.author,
    Licence: chips("license", [row.license]) || "Unknown",
    Page: isWebPage ? element("a", { href: row.url, target: "_blank" }, row.url) : row.url,
    Tags: chips("tags", row.tags ?? []),
    Categories: chips("categories", row.categories ?? []),
    Split: row.status === "accepted" && row.split,
    "Screened by": row.screened_by,
    "Workers' time": row.worker_seconds && `${FORMATS.number(row.worker_seconds)} s`,
    Source: row.source_uri,
    Id: element("code", {}, row.asset_id),
  };
  return Object.entries(facts).flatMap(([name, fact]) => (fact ? tableRow(name, cell(fact)) : []));
}

const previewOf = (row) =>
  row.picture && element("img", { src: `${DATA.folder}/${row.picture}`, alt: "", loading: "lazy" });

async function picturesOf(row) {
  if (row.viewer) return viewerOf(row);
  if (row.status !== "accepted") return [];
  const command = element("code", {}, `glowkit report DIR --asset ${row.asset_id}`);
  return [previewOf(row), note("For its views, maps and lights, run ", command)].filter(Boolean);
}

async function showDetails(row) {
  shownRow = row;
  const pictures = await picturesOf(row).catch((error) => [note(error.message)]);
  if (shownRow !== row) return;
  byId("title").textContent = titleOf(row);
  const story = row.reason ? ` · ${row.status} at ${row.stage} · ${row.detail ?? ""}` : "";
  byId("verdict").replaceChildren(verdictOf(row), story);
  byId("pictures").replaceChildren(...pictures);
  byId("checks").replaceChildren(...checkRows(row));
  byId("ratios").replaceChildren(...ratioTable(row));
  byId("facts").replaceChildren(...factRows(row));
  byId("details").showModal();
}

byId("details").onclick = ({ target, currentTarget, clientX, clientY }) => {
  const { left, right, top, bottom } = currentTarget.getBoundingClientRect();
  const isOutside = clientX < left || clientX > right || clientY < top || clientY > bottom;
  if (target === currentTarget && isOutside) currentTarget.close();
};
