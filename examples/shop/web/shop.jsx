import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, generateId, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { useEffect, useState } from "react";
import { createRoot } from "react-dom/client";

// The shop's own server says who the customer is, in a short-lived JWT.
const session = async () => (await fetch("/session", { method: "POST" })).json();
const headers = async () => ({ Authorization: `Bearer ${(await session()).token}` });
const api = `${(await session()).turnkeep}/v1/ai-sdk/shop`;

const transport = new DefaultChatTransport({
  api,
  headers,
  // turnkeep has the conversation, so the older messages need not travel.
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
    body: { id, messages: messages.slice(-1), trigger, messageId },
  }),
});

function Assistant({ id, onNewChat }) {
  const [isLoaded, setLoaded] = useState(false);
  const chat = useChat({
    id,
    transport,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    onFinish: ({ message }) => message.metadata?.rewound && load(),
  });

  async function load() {
    const response = await fetch(`${api}/${id}/messages`, { headers: await headers() });
    if (response.status === 404) return onNewChat();
    if (response.ok) chat.setMessages((await response.json()).messages);
    setLoaded(true);
    await chat.resumeStream();
  }
  useEffect(() => void load(), []);

  function send(event) {
    event.preventDefault();
    const { text, picture } = event.target.elements;
    const files = new DataTransfer();
    for (const file of picture.files) files.items.add(file);
    if (text.value.trim() || picture.files.length) chat.sendMessage({ text: text.value, files: files.files });
    event.target.reset();
  }

  const stop = async () => fetch(`${api}/${id}/stop`, { method: "POST", headers: await headers() });
  const isBusy = chat.status === "submitted" || chat.status === "streaming";
  const last = chat.messages.at(-1);

  return (
    <main>
      <header>
        <h1>Acme's shop assistant</h1>
        {last && !isBusy && <button onClick={() => chat.regenerate()}>Answer again</button>}
        <button onClick={onNewChat}>New chat</button>
      </header>
      <div className="scroll">
        <div className="messages" aria-live="polite">
          {isLoaded && !last && <p className="note">Try "Where is order 42?", and then "Refund order 42".</p>}
          {chat.messages.map((message) => (
            <article key={message.id} className={message.role}>
              {message.parts.map((part, index) => <Part key={index} part={part} chat={chat} />)}
            </article>
          ))}
          {chat.error && !last?.metadata?.rewound && last?.metadata?.state !== "failed" && (
            <p role="alert">{sentenceOf(chat.error)}</p>
          )}
        </div>
      </div>
      <form onSubmit={send}>
        <input name="text" aria-label="Message" autoComplete="off" disabled={!isLoaded} />
        <input name="picture" aria-label="Picture" type="file" accept="image/*" />
        {isBusy && <button type="button" onClick={stop}>Stop</button>}
        <button disabled={isBusy || !isLoaded}>Send</button>
      </form>
    </main>
  );
}

function Part({ part, chat }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "file") return <img src={part.url} alt={part.filename ?? "A picture"} />;
  if (part.type === "data-error") return <p role="alert">{part.data.message}</p>;
  if (part.type === "tool-find_order")
    return (
      <section className="card" aria-label={`Order ${part.input.number}`}>
        <strong>Order {part.input.number}</strong>
        {part.output?.item ? `${part.output.item}: ${part.output.status}` : (part.output ?? part.errorText ?? "Looking…")}
      </section>
    );
  if (part.type !== "tool-refund") return null;
  const decide = (approved) => chat.addToolApprovalResponse({ id: part.approval.id, approved });
  return (
    <section className="card" aria-label="Refund">
      <strong>Refund order {part.input.number}</strong>
      {part.state === "approval-requested" ? (
        <div className="choices">
          <button onClick={() => decide(true)}>Yes, refund it</button>
          <button onClick={() => decide(false)}>No</button>
        </div>
      ) : part.state === "output-denied" ? "Not refunded." : (part.output ?? part.errorText ?? "Working…")}
    </section>
  );
}

/** A refusal's message is the server's JSON. */
function sentenceOf(error) {
  try {
    return JSON.parse(error.message).detail;
  } catch {
    return error.message;
  }
}

function Shop() {
  const newId = () => (localStorage.chat = generateId());
  const [id, setId] = useState(() => localStorage.chat ?? newId());
  return <Assistant key={id} id={id} onNewChat={() => setId(newId())} />;
}

createRoot(document.getElementById("root")).render(<Shop />);
