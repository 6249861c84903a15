// Calls to the gateway, with the viewer's token.

const TOKEN_KEY = "rekap-token";
const PAGE_SIZE = 5000;
// A smaller difference between the clocks may be only the Date header's rounding, or the way here.
const TOLERATED_SKEW_MS = 10_000;

/** @typedef {Record<string, string | number | string[]>} Query */

/** An answer of rekap's that is an error. Any other failure means that rekap was not reached. */
export class Refusal extends Error {
  /** @param {Api.Status} status */
  constructor(status) {
    super(status.message);
    this.reason = status.details?.[0]?.reason;
    this.isAbsent = status.code === 12; // UNIMPLEMENTED
    this.needsToken = status.code === 7 || status.code === 16; // PERMISSION_DENIED, UNAUTHENTICATED
  }
}

/** @param {unknown} error */
export function explain(error) {
  return error instanceof Refusal ? error.message : "rekap does not answer";
}

let token = stored((storage) => storage.getItem(TOKEN_KEY)) ?? "";
let skewMs = 0;

/** @template T @param {(storage: Storage) => T} use */
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // the browser forbids storage, so the token lasts until a reload
  }
}

export const hasToken = () => token !== "";

/** @param {string} value */
export function setToken(value) {
  token = value;
  stored((storage) => storage.setItem(TOKEN_KEY, value));
}

/** The server's time, so that a viewer's wrong clock silences no device. */
export const now = () => Date.now() + skewMs;

/** @param {string} path @param {Query} query @param {AbortSignal} signal */
async function request(path, query, signal) {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values].flat().map((v) => [name, String(v)]));
  const headers = token ? { Authorization: `Bearer ${token}` } : undefined;
  const response = await fetch(`v1/${path}?${new URLSearchParams(pairs)}`, { headers, signal, cache: "no-store" });
  const skew = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  skewMs = Math.abs(skew) > TOLERATED_SKEW_MS ? skew : 0;
  if (response.ok) return response;
  const status = await response.json().catch(() => null); // a proxy's error page is not JSON
  if (typeof status?.code === "number") throw new Refusal(status);
  throw new Error(`HTTP ${response.status}`);
}

/**
 * @template {keyof Api.Responses} Path
 * @param {Path} path @param {Query} query @param {AbortSignal} signal
 * @returns {Promise<Api.Responses[Path]>}
 */
export async function get(path, query, signal) {
  return (await request(path, query, signal)).json();
}

/**
 * Yields every page of a list.
 * @template {keyof Api.Lists} Path
 * @param {Path} path @param {Query} query @param {AbortSignal} signal
 * @returns {AsyncGenerator<Api.Responses[Path]>}
 */
export async function* pages(path, query, signal) {
  let next = "";
  do {
    const page = await (await request(path, { page_size: PAGE_SIZE, ...query, page_token: next }, signal)).json();
    yield page;
    next = page.next_page_token;
  } while (next);
}

/**
 * Yields the messages of a watch of every device. It ends only by throwing.
 * @param {string} resumeToken Empty to start from the latest values.
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Api.WatchResponse>}
 */
export async function* watch(resumeToken, signal) {
  const { body } = await request("summaries/watch", resumeToken ? { resume_token: resumeToken } : {}, signal);
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ; ) {
    const chunk = await reader?.read();
    if (!chunk || chunk.done) throw new Error("the watch was cut");
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      const { result, error } = JSON.parse(line);
      if (error) throw new Refusal(error);
      yield result;
    }
  }
}
