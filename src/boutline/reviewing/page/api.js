// Requests. Every address is relative, and so carries the token.

const GONE = "The review is not running, so that was not saved. Start `boutline review` again.";

export async function request(path, query = {}, options = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error(GONE);
  });
  if (response.ok) return response;
  const said = await response.text();
  const error = new Error(response.status === 409 ? JSON.parse(said).problem : said);
  throw Object.assign(error, { fromServer: true });
}

export const get = async (path, query) => (await request(path, query)).json();

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, {}, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

export const about = ([recording, subject]) => ({ recording, subject });
