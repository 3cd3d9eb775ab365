// Installs the brokers that the tests start, and any `command:package` that is named, where they are missing.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const directories = [...process.env.PATH.split(delimiter), '/usr/sbin'];
const hasCommand = (command) => directories.some((directory) => existsSync(join(directory, command)));

const requirements = ['redis-server:redis-server', 'nats-server:nats-server', ...process.argv.slice(2)];
const missing = requirements.map((requirement) => requirement.split(':')).filter(([command]) => !hasCommand(command));
const packages = missing.map(([, name]) => name);

function runApt(...args) {
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  return spawnSync('apt-get', ['-qq', ...args], { stdio: ['ignore', 2, 2], env }).status === 0;
}

function install() {
  const canInstall = process.getuid?.() === 0 && hasCommand('apt-get');
  return canInstall && runApt('update') && runApt('install', '-y', '--no-install-recommends', ...packages);
}

if (missing.length > 0 && !install()) {
  const installCommand =
    process.platform === 'darwin' ? 'brew install redis nats-server' : `sudo apt-get install ${packages.join(' ')}`;
  console.error(
    `hotrail: the tests and benchmarks that need ${missing.map(([command]) => command).join(' or ')} cannot run. To run them: ${installCommand}`,
  );
  if (process.env.CI) process.exitCode = 1;
}
