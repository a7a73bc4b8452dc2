// Answers GET /?N with twice N.
const server = require("http").createServer((request, response) => {
  response.end(`${2 * Number(request.url.slice(2))}\n`);
});
server.keepAliveTimeout = 0;
server.listen(Number(process.argv[2]), "127.0.0.1");
