// Stands in for a link that needs a key: asks for it, and then shows what the link leads to.
import { save, send } from "./api.js";
import { h, problem } from "./dom.js";

const main = document.querySelector("main");
try {
  const reply = await send(location.href);
  const kind = reply.headers.get("Content-Type") ?? "";
  if (reply.headers.has("Content-Disposition")) {
    await save(reply);
    main.replaceChildren(h("p", {}, "The file is being saved."));
  } else if (kind.startsWith("text/html")) {
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    document.documentElement.replaceWith(page.documentElement);
    document.getElementById(location.hash.slice(1))?.scrollIntoView();
  } else if (kind.startsWith("image/")) {
    main.replaceChildren(h("img", { src: URL.createObjectURL(await reply.blob()), alt: "A plot" }));
  } else {
    main.replaceChildren(h("pre", {}, await reply.text()));
  }
} catch (error) {
  main.replaceChildren(problem(error));
}
