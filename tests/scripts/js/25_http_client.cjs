const http = require("http");

const base = new URL(process.env.BASE_URL ?? "http://127.0.0.1:18765");
const send = (options, body) => new Promise((resolve, reject) => {
  const request = http.request({ hostname: base.hostname, port: base.port, agent: new http.Agent({ keepAlive: false }), ...options }, (response) => {
    let text = "";
    response.setEncoding("utf8").on("data", (chunk) => (text += chunk)).on("end", () => resolve([response.statusCode, response.headers["content-type"], text]));
  });
  request.on("error", reject).end(body);
});
send({ path: "/echo", method: "POST" }, '{"é": 1}').then(console.log).then(() => http.get(new URL("/redirect", base), (response) => console.log(response.resume().statusMessage)));
