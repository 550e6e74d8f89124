// The key stays in this browser's storage, and travels only in a header that these scripts set.
// No cookie has it, so no other site can make a call with it.
import { field, h, problem, tick } from "./dom.js";

const NAME = `leastwise-key ${new URL("..", import.meta.url).pathname}`;
let asking = null;

export const storedKey = () => sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);

export function forgetKey() {
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
}

/** Calls that are refused together share one question. */
export function askForKey(error) {
  asking ??= new Promise((resolve, reject) => {
    const key = h("input", {
      type: "password",
      autocomplete: "current-password",
      required: true,
      pattern: "[ -~]+",
    });
    const keep = tick("Remember it on this device");
    const refusal = storedKey() !== null && problem({ message: "That key was not accepted." });
    const onclose = () => {
      dialog.remove();
      asking = null;
      if (!dialog.returnValue) return reject(error);
      forgetKey();
      (keep.firstChild.checked ? localStorage : sessionStorage).setItem(NAME, key.value.trim());
      resolve();
    };
    const content = [
      h("h2", { id: "key-title" }, "This service needs a key"),
      field("Key", key),
      refusal,
      keep,
    ];
    const button = h("p", {}, h("button", { class: "primary", value: "given" }, "Continue"));
    const dialog = h(
      "dialog",
      { onclose, "aria-labelledby": "key-title" },
      h("form", { method: "dialog" }, content, button),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
