// The worker's end, in Node.js, of the protocol that live_worker.py describes.
import { existsSync, openSync, readSync, writeSync } from "node:fs";

const CHANNEL = 3;
const SCHEDSTAT = "/proc/thread-self/schedstat";
const WARM_UP_CPU_SECONDS = 0.05; // lets the optimizing compiler finish
const MAX_UNTIMED_SECONDS = 0.1;
// Captured before a benchmark can install fake timers.
const readNanoseconds = process.hrtime.bigint;
const cpuUsage = process.cpuUsage.bind(process);
const threadCpuUsage = process.threadCpuUsage?.bind(process) ?? cpuUsage;
const AsyncFunction = (async () => {}).constructor;

const schedstat = existsSync(SCHEDSTAT) ? openSync(SCHEDSTAT) : null;
const schedstatBuffer = Buffer.alloc(100);
let loopCount = 0;
let received = Buffer.alloc(0);

export function sendMessage(message) {
  const line = Buffer.from(`${JSON.stringify(message)}\n`);
  for (let offset = 0; offset < line.length; ) offset += writeSync(CHANNEL, line, offset);
}

/** Blocks this thread, so that nothing runs while the other side is measured. */
export function receiveMessage() {
  while (!received.includes("\n")) {
    const chunk = Buffer.alloc(65536);
    const length = readSync(CHANNEL, chunk);
    if (length === 0) process.kill(process.pid, "SIGKILL");
    received = Buffer.concat([received, chunk.subarray(0, length)]);
  }
  const end = received.indexOf("\n");
  const message = JSON.parse(received.subarray(0, end));
  received = received.subarray(end + 1);
  return message;
}

/** Warms `fn` up, then takes samples until Guardian has enough. The hooks are not timed. */
export async function serveSamples(name, fn, { beforeEach, afterEach, async: isDeclaredAsync }) {
  await beforeEach?.();
  const start = readCpuSeconds(threadCpuUsage);
  const firstResult = fn();
  const isAsync = isDeclaredAsync ?? typeof firstResult?.then === "function";
  await firstResult;
  await afterEach?.();
  const timeCalls = compileLoop(isAsync);
  const hasHooks = Boolean(beforeEach || afterEach);

  async function runRound(iterations) {
    await beforeEach?.();
    const before = readCounters();
    const timing = timeCalls(fn, iterations, readNanoseconds);
    const [nanoseconds] = isAsync ? await timing : timing;
    const seconds = Number(nanoseconds) / 1e9;
    // The counters' span encloses the wall time's, so no run-queue delay looks like waiting.
    const usage = [seconds, ...readCounters().map((counter, index) => counter - before[index])];
    await afterEach?.();
    return { seconds, usage };
  }

  const deadline = readNanoseconds() + 500_000_000n; // for a benchmark that mostly waits
  let warmUpIterations = 1;
  while (readCpuSeconds(threadCpuUsage) - start < WARM_UP_CPU_SECONDS && readNanoseconds() < deadline) {
    const { seconds } = await runRound(warmUpIterations);
    if (!hasHooks && seconds < 0.001) warmUpIterations *= 2;
  }

  sendMessage({ ready: name, rounds: null, iterations: hasHooks ? 1 : null });
  for (let request; (request = receiveMessage()); ) {
    const sampleStart = readNanoseconds();
    const reply = { values: [], cpu: [] };
    let totals = [0, 0, 0, 0];
    for (let round = 0; round < request.rounds; round++) {
      const { seconds, usage } = await runRound(request.iterations);
      totals = totals.map((total, index) => total + usage[index]);
      // The CPU clock's span is wider, which matters for a short round.
      const cpuSeconds = seconds < 0.001 ? Math.min(seconds, usage[1] || seconds) : usage[1];
      reply.values.push(seconds / request.iterations);
      reply.cpu.push(cpuSeconds / request.iterations);
      if (Number(readNanoseconds() - sampleStart) / 1e9 - totals[0] > MAX_UNTIMED_SECONDS) break;
    }
    const [wall, cpu, threadCpu, runQueue] = totals;
    const maxRssBytes = process.resourceUsage().maxRSS * 1024;
    sendMessage({ ...reply, usage: [wall, cpu, maxRssBytes, threadCpu, runQueue] });
  }
}

/** A loop of its own, so that a benchmark's call site has no type feedback from earlier ones. */
function compileLoop(isAsync) {
  const body = `// ${++loopCount}: V8 would reuse the code of an equal source
    let result;
    const start = readNanoseconds();
    for (let index = 0; index < iterations; index++) result = ${isAsync ? "await " : ""}fn();
    return [readNanoseconds() - start, result];`;
  return new (isAsync ? AsyncFunction : Function)("fn", "iterations", "readNanoseconds", body);
}

function readCpuSeconds(readUsage) {
  const { user, system } = readUsage();
  return (user + system) / 1e6;
}

/** The CPU time of all threads, this thread's, and its run-queue delay, in seconds. */
function readCounters() {
  const length = schedstat === null ? 0 : readSync(schedstat, schedstatBuffer, 0, 100, 0);
  const queuedNanoseconds = Number(schedstatBuffer.toString("latin1", 0, length).split(" ")[1] ?? 0);
  const cpuSeconds = readCpuSeconds(cpuUsage);
  const threadCpuSeconds = readCpuSeconds(threadCpuUsage);
  return [cpuSeconds, threadCpuSeconds, queuedNanoseconds / 1e9];
}
