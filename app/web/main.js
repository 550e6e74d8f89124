// Shows the view that the address names, so that every view has a link.
import { datasetView } from "./dataset.js";
import { h, problem, shown } from "./dom.js";
import { homeView } from "./home.js";
import { forgetKey, storedKey } from "./key.js";
import { modelView } from "./model.js";

const VIEWS = new Map([
  ["datasets", datasetView],
  ["models", modelView],
]);
const main = document.querySelector("main");
const keyButton = document.getElementById("key");

async function show(event) {
  const address = location.hash;
  const [, kind, reference] = address.split("/");
  const view = await (VIEWS.get(kind) ?? homeView)(reference).catch((error) => [
    h("h1", {}, "This cannot be shown"),
    problem(error),
    h("a", { href: "#/" }, "Back to the start"),
  ]);
  if (address !== location.hash) return;
  main.replaceChildren(...shown(view));
  document.title = `${main.querySelector("h1").textContent} · Leastwise`;
  keyButton.hidden = storedKey() === null;
  scrollTo(0, 0);
  if (event) main.focus({ preventScroll: true });
}

keyButton.addEventListener("click", () => {
  forgetKey();
  show();
});
addEventListener("hashchange", show);
show();
