// Runs in Vitest's worker thread, as the runner of Vitest 4 and the benchmark provider of Vitest 5.
import { basename } from "node:path";
import { BroadcastChannel, getEnvironmentData } from "node:worker_threads";
import { receiveMessage, sendMessage, serveSamples } from "./channel.mjs";

const { names, suiteUrl } = getEnvironmentData("guardian");
const events = new BroadcastChannel("guardian");
events.unref();
let nextIndex = 0;

/** Lists the benchmark, or serves it if it is planned. `hooks` are tinybench's. */
async function handleBenchmark(listedName, fn, hooks) {
  const index = nextIndex++;
  if (!names) return events.postMessage(listedName);
  const name = names.get(index);
  if (name === undefined) return;
  const task = { name: listedName };
  const bind = (hook) => hook && (() => hook.call(task, "run"));
  try {
    await hooks.setup?.(task, "run");
    await bind(hooks.beforeAll)?.();
    const { beforeEach, afterEach } = hooks;
    await serveSamples(name, fn, { ...hooks, beforeEach: bind(beforeEach), afterEach: bind(afterEach) });
    await bind(hooks.afterAll)?.();
    await hooks.teardown?.(task, "run");
  } catch (error) {
    sendMessage({ finished: name, failure: String(error?.stack ?? error).slice(0, 2000) });
    for (;;) receiveMessage(); // Guardian now closes the channel
  }
  events.postMessage(name);
  // The main thread reports the file's last benchmark, once the file has been torn down.
  if (index < Math.max(...names.keys())) {
    sendMessage({ finished: name });
    receiveMessage();
  }
}

export default class Hooks {
  /** Vitest 5. The results are placeholders, which satisfy a test's lower bound on throughput. */
  static async run({ test, registrations, options }) {
    const results = [];
    for (const { name, fn, fnOpts } of registrations) {
      const listedName = [basename(test.file.filepath), test.fullTestName, name].join(" > ");
      await handleBenchmark(listedName, fn, { ...options, ...fnOpts });
      const latency = createStatistics(1e-6);
      const throughput = createStatistics(1e9);
      results.push({ name, state: "completed", latency, throughput, period: 1e-6, totalTime: 1 });
    }
    return results;
  }

  constructor(config) {
    this.config = config;
  }

  importFile(path) {
    return this.moduleRunner.import(path);
  }

  /** Vitest 4, which runs a suite's nested suites before its benchmarks. */
  async runSuite(suite, prefix = suite.name) {
    const { getBenchFn, getBenchOptions } = await import(suiteUrl);
    const tasks = suite.tasks.filter(({ mode }) => mode === "run" || mode === "queued");
    for (const task of tasks.filter(({ type }) => type === "suite")) {
      await this.runSuite(task, `${prefix} > ${task.name}`);
    }
    for (const task of tasks.filter(({ meta }) => meta?.benchmark)) {
      const { setup, teardown } = getBenchOptions(task);
      await handleBenchmark(`${prefix} > ${task.name}`, getBenchFn(task), { setup, teardown });
    }
  }
}

function createStatistics(value) {
  const centers = ["mean", "min", "max", "p50", "p75", "p99", "p995", "p999"];
  const spreads = ["aad", "mad", "moe", "rme", "sd", "sem", "variance", "critical", "df"];
  const entries = [...centers.map((key) => [key, value]), ...spreads.map((key) => [key, 0])];
  return { ...Object.fromEntries(entries), samplesCount: 1 };
}
