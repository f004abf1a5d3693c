module.exports = require("../web/abort.js");
