// Requests to the server. Addresses are relative, so they carry the page's secret prefix.

export async function request(path, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("The server does not answer. Is cloudindex serve still running?");
  }
  if (response.ok) return response;
  if (response.status === 413) throw new Error("That file is over the limit of 100 MB.");
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `The server failed (${response.status}).`);
}

export const json = async (path, options) => (await request(path, options)).json();

// A POST of `fields`. An array repeats its field, and null leaves it out.
export function post(fields, signal) {
  const body = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values ?? []].flat()) body.append(name, value);
  }
  return { method: "POST", body, signal };
}
