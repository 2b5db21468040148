const fs = require("fs/promises");
const net = require("net");
const { execFileSync } = require("child_process");

const connect = (...to) => net.connect(...to).on("connect", () => process.exit(0));
const attempts = {
  read: async (path) => console.log(await fs.readFile(path, "utf8")),
  write: (path) => fs.writeFile(path, "changed"),
  remove: fs.unlink,
  rename: fs.rename,
  link: fs.link,
  symlink: fs.symlink,
  chmod: (path) => fs.chmod(path, 0o755),
  tcp: (port) => connect(Number(port), "127.0.0.1"),
  unix: connect,
  signal: (pid) => process.kill(Number(pid)),
  start: (program, ...rest) => execFileSync(program, rest, { stdio: "inherit" }),
};
attempts[process.argv[2]](...process.argv.slice(3));
