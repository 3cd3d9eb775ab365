// Prints 1 if binding.gyp should link the addon for older glibc versions (see glibc.cc), and otherwise 0.
const { spawnSync } = require('node:child_process');
const { isAbsolute } = require('node:path');

function canLinkPortably() {
  const { CXX = 'g++', CXXFLAGS = '' } = process.env;
  if (process.platform !== 'linux' || process.arch !== 'x64') return false;
  // A sanitizer has to intercept the calls to the shared libstdc++.
  if (CXXFLAGS.includes('-fsanitize')) return false;
  if (!process.report.getReport().header.glibcVersionRuntime) return false;
  // The compiler prints the name unchanged if it has no such file.
  return isAbsolute(spawnSync(`${CXX} -print-file-name=libstdc++.a`, { shell: true, encoding: 'utf8' }).stdout);
}

console.log(canLinkPortably() ? '1' : '0');
