process.on("exit", (code) => console.log("exit", code));
const late = Promise.reject(new Error("handled in time"));
await null;
late.catch((error) => console.log(error.message));
process.once("unhandledRejection", (reason) => console.log("heard", reason));
Promise.reject("first");
setTimeout(() => Promise.reject(new Error("second")), 5);
setTimeout(() => console.log("never"), 500);
