// `querystring`.

import packaged from "querystring-es3";

const parse = (...args) => Object.setPrototypeOf(packaged.parse(...args), null);

export default {
  ...packaged,
  parse,
  decode: parse,
  escape: encodeURIComponent,
  unescape: decodeURIComponent,
};
