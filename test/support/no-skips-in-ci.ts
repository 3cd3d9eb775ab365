/** Fails a CI run that skips a test. Elsewhere, a test may be skipped when a server or a privilege is missing. */
export default class NoSkipsInCi {
  onTestRunEnd(modules) {
    const skipped = modules.flatMap((module) => [...module.children.allTests('skipped')]);
    if (!process.env.CI || skipped.length === 0) return;
    console.error(`Skipped tests fail CI:\n${skipped.map((test) => `  ${test.fullName}`).join('\n')}`);
    process.exitCode = 1;
  }
}
