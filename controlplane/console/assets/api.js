// This module is the client of the resource API. The browser adds the session cookie.

export const provider = "/providers/Warren.Core";

const operationInterval = 500;
const requestTimeout = 35_000;

export class APIError extends Error {
  /**
   * @param {number} status is 0 if there was no answer.
   * @param {Failure} failure
   */
  constructor(status, failure) {
    const details = failure.details ?? [];
    super(details.length > 1 ? details.map((d) => `${d.target}: ${d.message}`).join("\n") : failure.message);
    this.status = status;
  }
}

/**
 * @param {string} team
 * @param {string} namespace is empty for all namespaces.
 * @param {string[]} segments
 */
export function resourcePath(team, namespace, ...segments) {
  const group = namespace && `/resourceGroups/${encodeURIComponent(namespace)}`;
  return `/subscriptions/${encodeURIComponent(team)}${group}${provider}/${segments.map(encodeURIComponent).join("/")}`;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {{query?: Record<string, string>, body?: unknown, headers?: Record<string, string>}} options
 */
export async function request(method, path, { query, body, headers } = {}) {
  const response = await fetch(`${path}?${new URLSearchParams({ ...query, "api-version": "2026-12-01" })}`, {
    method,
    headers: { ...headers, "X-Warren-Console": "1", "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(requestTimeout),
  }).catch(() => {
    throw new APIError(0, { message: "Warren does not answer. Check your connection." });
  });
  if (response.status === 401) {
    location.replace(`/auth/login?next=${encodeURIComponent(location.pathname + location.search + location.hash)}`);
    await new Promise(() => {}); // This never resolves, because the browser is leaving the page.
  }
  if (!response.ok) {
    const answer = await response.json().catch(() => ({}));
    throw new APIError(response.status, answer.error ?? { message: `Warren answered with status ${response.status}.` });
  }
  return response;
}

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string>} [query]
 * @returns {Promise<T>}
 */
export async function get(path, query) {
  return (await request("GET", path, { query })).json();
}

/**
 * Returns the $skipToken of the next page, or "" on the last page.
 * @param {Page<unknown>} page
 */
export function nextToken(page) {
  return (page.nextLink && new URL(page.nextLink).searchParams.get("$skipToken")) || "";
}

/**
 * @template T
 * @param {string} path
 * @param {Record<string, string>} [query]
 */
export async function getAll(path, query) {
  /** @type {T[]} */
  const all = [];
  let token = "";
  do {
    /** @type {Page<T>} */
    const page = await get(path, { ...query, ...(token && { $skipToken: token }) });
    all.push(...page.value);
    token = nextToken(page);
  } while (token);
  return all;
}

/**
 * Waits for the operation that a write started, if any. Temporary errors are retried.
 * @param {Response} response
 * @param {(operation: Operation) => unknown} [progress]
 */
export async function waitForOperation(response, progress) {
  const link = response.headers.get("Azure-AsyncOperation");
  while (link) {
    // Behind a proxy the link's host may be wrong.
    /** @type {Operation} */
    const operation = await get(new URL(link).pathname).catch((/** @type {APIError} */ error) => {
      if (error.status > 0 && error.status < 500) throw error;
      return { status: "InProgress", percentComplete: 0, properties: { message: error.message } };
    });
    if (operation.status === "Succeeded") return;
    if (operation.status === "Failed") throw new APIError(424, operation.error ?? { message: "It failed." });
    await progress?.(operation);
    await new Promise((resolve) => setTimeout(resolve, operationInterval));
  }
}
