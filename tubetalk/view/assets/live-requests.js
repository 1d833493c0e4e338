"use strict";

const CONNECTION_PROBLEM = "The connection to tubetalk was lost. If it has stopped, run tubetalk live again and open the new address.";
const RESTARTED_PROBLEM = "tubetalk has been restarted, so this page's address is out of date. Open the new address that it printed.";
const FORBIDDEN_STATUS = 403;
const GONE_STATUS = 410;

/** Return the URL of a route of the server, with the page's token. */
function buildUrl(path, parameters = {}) {
  const url = new URL(path, location.href);
  url.search = new URLSearchParams({ token: new URLSearchParams(location.search).get("token"), ...parameters });
  return url;
}

/** Return the JSON response of a route, to a POST if there is a `body`. The error has a message for the user, and any HTTP `status`. */
async function fetchJson(path, parameters, body) {
  let response, text;
  try {
    response = await fetch(buildUrl(path, parameters), body && { method: "POST", body });
    text = await response.text();
  } catch {
    throw new Error(CONNECTION_PROBLEM);
  }
  if (response.ok) return JSON.parse(text);
  throw Object.assign(new Error(response.status === FORBIDDEN_STATUS ? RESTARTED_PROBLEM : text), { status: response.status });
}
