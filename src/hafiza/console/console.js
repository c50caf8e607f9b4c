// The pages work without this. It streams the playground's replies, and keeps typed text across a sign-in.
const DRAFT = "hafiza-draft", RETURNING = "hafiza-returning";

function keepDraft(form) {
  const fields = [...form.elements].filter(field => ["text", "textarea", "checkbox"].includes(field.type));
  const values = fields.map(field => [field.name, field.type === "checkbox" ? field.checked : field.value]);
  try {
    sessionStorage.setItem(DRAFT, JSON.stringify({ path: location.pathname, values }));
  } catch {
    // A text that is too long for the browser to keep is still sent.
  }
}

function restoreDraft(form) {
  const draft = sessionStorage.getItem(RETURNING) && JSON.parse(sessionStorage.getItem(DRAFT));
  for (const [name, value] of form && draft?.path === location.pathname ? draft.values : []) {
    const field = form.elements.namedItem(name);
    if (field) field[field.type === "checkbox" ? "checked" : "value"] = value;
  }
  sessionStorage.removeItem(DRAFT);
  sessionStorage.removeItem(RETURNING);
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    yield* lines.map(line => JSON.parse(line));
  }
}

function playground(form) {
  const [live, asked, answer, waiting, problem, send, stop] =
    ["live", "asked", "answer", "waiting", "problem", "send", "stop"].map(id => document.getElementById(id));
  const question = form.elements.question;
  let call = null;

  function setBusy(isBusy) {
    send.disabled = question.readOnly = isBusy;
    stop.hidden = waiting.hidden = !isBusy;
    (isBusy ? stop : question).focus();
  }

  // Returns what went wrong, or nothing if the page is about to be loaded again.
  async function ask(signal) {
    const body = new URLSearchParams(new FormData(form));
    const response = await fetch(form.action, {
      method: "POST", body, signal, redirect: "manual", headers: { Accept: "application/x-ndjson" },
    });
    if (response.type === "opaqueredirect" || response.status === 403) {
      // The sign-in has ended, or another tab has begun a new one.
      keepDraft(form);
      sessionStorage.setItem(RETURNING, "1");
      return location.reload();
    }
    if (!response.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      return page.querySelector("[role=alert]")?.textContent ?? `The gateway answered HTTP ${response.status}.`;
    }
    for await (const event of eventsOf(response)) {
      if (event.problem) return event.problem;
      if (event.done) {
        question.value = "";
        return location.reload();
      }
      answer.append(event.text);
      form.scrollIntoView({ block: "end" });
    }
    throw new Error("the reply has no end");
  }

  form.addEventListener("submit", async event => {
    event.preventDefault();
    if (call) return;
    call = new AbortController();
    asked.textContent = question.value;
    answer.textContent = "";
    problem.hidden = true;
    live.hidden = false;
    setBusy(true);
    const began = Date.now(), tick = () => { waiting.textContent = `Answering… ${Math.round((Date.now() - began) / 1000)} s`; };
    const clock = setInterval(tick, 1000);
    tick();
    const failure = await ask(call.signal).catch(() =>
      call.signal.aborted ? "You stopped the reply." : "The connection to the gateway was lost.");
    clearInterval(clock);
    if (!failure) return;
    call = null;
    problem.textContent = `${failure} Your message is still below.`;
    problem.hidden = false;
    live.hidden = !answer.textContent;
    setBusy(false);
  });
  stop.addEventListener("click", () => call?.abort());
  // A new chat has no id in its address yet.
  history.replaceState(null, "", form.action);
  history.scrollRestoration = "manual";
  question.focus();

  const offered = form.elements.model.list;
  fetch(offered.dataset.source).then(response => response.json()).then(names => {
    const known = [...offered.options].map(option => option.value);
    offered.append(...names.filter(name => !known.includes(name)).map(name => new Option("", name)));
    form.elements.model.value ||= names[0] ?? "";
  }).catch(() => {});
}

const drafted = document.querySelector("form[data-draft]"), chat = document.getElementById("chat");
if (document.querySelector("form.login")) sessionStorage.setItem(RETURNING, "1");
else restoreDraft(drafted);
if (chat) playground(chat);
else drafted?.addEventListener("submit", () => keepDraft(drafted));
