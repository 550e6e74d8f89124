// Building elements. Text is only ever added as text, so nothing that a user sent becomes markup.

export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...shown(children));
  return element;
}

/** Leaves out what a condition has turned off. */
export const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const section = (title, ...children) => h("section", {}, h("h2", {}, title), children);
export const soft = (...children) => h("p", { class: "soft" }, children);
export const box = (kind, ...children) => h("div", { class: kind }, children);
export const folded = (title, ...children) => h("details", {}, h("summary", {}, title), children);
export const problem = (error) => h("p", { class: "error", role: "alert" }, error.message);
export const notices = (warnings) =>
  warnings.length > 0 &&
  h(
    "ul",
    { class: "notices" },
    warnings.map((each) => h("li", {}, each.message)),
  );

const WORDS = { pass: "Pass", warn: "Look", fail: "Fail", not_applicable: "Not checked" };
export const badge = (status, text = WORDS[status] ?? status) =>
  h("span", { class: `badge ${status}` }, text);

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  const options = size >= 1e3 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  const notation =
    size >= 1e12 || (size > 0 && size < 1e-4)
      ? { notation: "scientific", maximumSignificantDigits: 4 }
      : {};
  return value.toLocaleString("en", { ...options, ...notation }).replace("-", "−");
}

export function table(names, rows) {
  const cell = (content, at) =>
    h(at ? "td" : "th", { "data-name": names[at], scope: !at && "row" }, content);
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      names.map((name) => h("th", { scope: "col" }, name)),
    ),
  );
  const body = h(
    "tbody",
    {},
    rows.map((row) => h("tr", {}, row.map(cell))),
  );
  return h("table", {}, head, body);
}

let count = 0;

export function field(label, control, hint) {
  control.id = `field-${++count}`;
  if (hint) control.setAttribute("aria-describedby", `hint-${count}`);
  const help = hint && h("small", { id: `hint-${count}` }, hint);
  return box("field", h("label", { for: control.id }, label), control, help);
}

/** Each choice is a value, or a value and its label. */
export function select(choices, chosen, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

export const tick = (label, attributes) =>
  h("label", { class: "tick" }, h("input", { type: "checkbox", ...attributes }), label);

/** Returns the values of those `tick`s that are checked. */
export const ticked = (ticks) =>
  ticks.flatMap(({ firstChild }) => (firstChild.checked ? [firstChild.value] : []));

/** Runs `work`, with its progress and then its result or its error in `place`. */
export async function run(place, work) {
  if (place.ariaBusy === "true") return;
  const bar = h("progress", { "aria-label": "Progress" });
  const line = h("p", { class: "working" }, bar);
  place.ariaBusy = "true";
  place.replaceChildren(line);
  const report = (share, cancel) => {
    if (share > 0 && share < 1) bar.value = share;
    else bar.removeAttribute("value");
    if (cancel && !bar.nextSibling)
      line.append(h("button", { type: "button", onclick: cancel }, "Cancel"));
  };
  try {
    place.replaceChildren(...shown([await work(report)]));
  } catch (error) {
    place.replaceChildren(problem(error));
    place.scrollIntoView({ block: "nearest" });
  } finally {
    place.ariaBusy = "false";
  }
}

export const outlet = () => h("div", { "aria-live": "polite" });

export function action(label, work, attributes = {}) {
  const place = outlet();
  return box(
    "action",
    h("button", { type: "button", onclick: () => run(place, work), ...attributes }, label),
    place,
  );
}

export function form(label, work, ...children) {
  const place = outlet();
  const onsubmit = (event) => {
    event.preventDefault();
    run(place, work);
  };
  return h(
    "form",
    { onsubmit, novalidate: true },
    children,
    h("p", {}, h("button", { class: "primary" }, label)),
    place,
  );
}

export const copyLink = () =>
  action("Copy link", async () => {
    if (!navigator.clipboard) return h("code", {}, location.href);
    await navigator.clipboard.writeText(location.href);
    return soft("Copied.");
  });
