// Calls to the public API. A refusal becomes an Error with the service's own message.
import { h } from "./dom.js";
import { askForKey, storedKey } from "./key.js";

const ROOT = new URL("..", import.meta.url);

export function url(path, query = {}) {
  const address = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query))
    if (value != null && value !== "") address.searchParams.set(name, value);
  return address;
}

const refusal = (problem) =>
  Object.assign(new Error(problem.detail), { code: problem.code, cells: problem.errors ?? [] });

/** `body` is a Blob, or else is sent as JSON. */
export async function send(path, { method = "GET", query, body, headers = {} } = {}) {
  const content = body instanceof Blob || body === undefined ? body : JSON.stringify(body);
  for (;;) {
    const key = storedKey();
    const options = {
      method,
      body: content,
      headers: key ? { ...headers, Authorization: `Bearer ${key}` } : headers,
    };
    const reply = await fetch(url(path, query), options).catch(() => {
      throw new Error("The service did not answer. Is it running?");
    });
    if (reply.ok) return reply;
    const error = refusal(
      await reply.json().catch(() => ({ detail: `The service answered ${reply.status}.` })),
    );
    if (reply.status !== 401) throw error;
    if (key === storedKey()) await askForKey(error);
  }
}

export const get = async (path, query) => (await send(path, { query })).json();
export const post = async (path, body, query) =>
  (await send(path, { method: "POST", body, query })).json();
export const remove = (path) => send(path, { method: "DELETE" });

/** Starts a job, and waits for it. `report` takes the share done, and a way to cancel. */
export async function create(path, body, report, query) {
  const reply = await send(path, { method: "POST", body, query, headers: { Prefer: "wait=1" } });
  const place = reply.headers.get("Location");
  let job = await reply.json();
  let isCancelled = false;
  while (["queued", "running"].includes(job.status) && !isCancelled) {
    report(job.progress, () => (isCancelled = true));
    await new Promise((resolve) => setTimeout(resolve, 300));
    job = await get(place);
  }
  if (job.status === "ready" && !isCancelled) return job;
  await remove(place);
  throw isCancelled ? new Error("Cancelled.") : refusal(job.error);
}

export async function save(
  reply,
  name = /filename="(.+)"/.exec(reply.headers.get("Content-Disposition"))[1],
) {
  const link = h("a", { href: URL.createObjectURL(await reply.blob()), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
