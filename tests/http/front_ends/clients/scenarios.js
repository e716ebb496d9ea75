// Runs the scenarios of both libraries against a server, and prints how each went.
import { scenarios } from "./harness.js";
import "./ai-sdk.js";
import "./ag-ui.js";

const outcomes = {};
async function runNext() {
  for (let next; (next = scenarios.shift()); ) {
    const late = new Promise((_, reject) => setTimeout(reject, 90_000, new Error("It never ended.")));
    outcomes[next.name] = await Promise.race([next.run(), late]).then(() => "passed", (error) => error.stack);
  }
}
await Promise.all([runNext(), runNext(), runNext()]);
process.stdout.write(JSON.stringify(outcomes), () => process.exit());
