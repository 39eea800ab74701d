// The one way out of the page: a call of the query API. It gives the answer, or refuses with the cause.
async function ppmlAsk(route, request, signal) {
  const SECONDS = 30;
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), 1000 * SECONDS);
  let response, body;
  try {
    response = await fetch(`${window.gradio_config.root}/gradio_api/run/${route}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ data: [request] }),
      signal: AbortSignal.any([signal, patience.signal]),
    });
    body = await response.text();
  } catch {
    const cause = patience.signal.aborted ? `did not answer within ${SECONDS} seconds` : "cannot be reached";
    throw new Refusal(`The server ${cause}.`, "retry");
  } finally {
    clearTimeout(timer);
  }
  if (response.status === 401) throw new Refusal("Your login has ended.", "login");
  let reply;
  try {
    reply = response.ok ? JSON.parse(body).data[0] : JSON.parse(body);
  } catch {
    reply = null; // a proxy's error page
  }
  if (reply?.answer) return reply.answer;
  throw new Refusal(reply?.error ?? `The server failed (HTTP ${response.status}).`, "retry");
}
