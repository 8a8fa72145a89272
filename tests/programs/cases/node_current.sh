#!/bin/sh
# needs: conda-forge nodejs (release 22 or later, whose libuv always holds an io_uring)
exec "$(dirname "$(command -v micromamba)")/../conda/bin/node" -e '
const net = require("net");
const server = net.createServer(link => link.on("data", n => link.end(String(n * n % 97))));
const ask = n => new Promise(answer => {
    const link = net.connect(server.address().port, "127.0.0.1", () => link.write(String(n)));
    link.on("data", answer);
});
server.listen(0, "127.0.0.1", async () => {
    console.log("READY");
    let total = 0;
    for (let n = 0; n < 120; n++) {
        total = (total * 31 + Number(await ask(n))) % 1000003;
        await new Promise(wake => setTimeout(wake, 100));
    }
    console.log("CHECKSUM", total);
    server.close();
});'
