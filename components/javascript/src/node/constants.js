// Linux's numbers, as `os`, `fs` and `constants` give them.

const numbered = (first, prefix, names) =>
  Object.fromEntries(
    names.split(" ").flatMap((name, index) => (name === "-" ? [] : [[prefix + name, first + index]])),
  );

export const signals = {
  ...numbered(1, "SIG", "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT"),
  ...numbered(17, "SIG", "CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"),
  SIGIOT: 6,
  SIGPOLL: 29,
};

export const errno = {
  ...numbered(1, "E", "PERM NOENT SRCH INTR IO NXIO 2BIG NOEXEC BADF CHILD AGAIN NOMEM ACCES FAULT - BUSY"),
  ...numbered(17, "E", "EXIST XDEV NODEV NOTDIR ISDIR INVAL NFILE MFILE NOTTY TXTBSY FBIG NOSPC SPIPE ROFS"),
  ...numbered(31, "E", "MLINK PIPE DOM RANGE DEADLK NAMETOOLONG NOLCK NOSYS NOTEMPTY LOOP"),
  ...numbered(95, "E", "NOTSUP - AFNOSUPPORT ADDRINUSE ADDRNOTAVAIL NETDOWN NETUNREACH NETRESET CONNABORTED"),
  ...numbered(104, "E", "CONNRESET NOBUFS ISCONN NOTCONN - - TIMEDOUT CONNREFUSED - HOSTUNREACH"),
};

export const files = {
  F_OK: 0,
  X_OK: 1,
  W_OK: 2,
  R_OK: 4,
  COPYFILE_EXCL: 1,
  COPYFILE_FICLONE: 2,
  O_RDONLY: 0,
  O_WRONLY: 1,
  O_RDWR: 2,
  O_CREAT: 0o100,
  O_EXCL: 0o200,
  O_NOCTTY: 0o400,
  O_TRUNC: 0o1000,
  O_APPEND: 0o2000,
  O_NONBLOCK: 0o4000,
  O_DIRECTORY: 0o200000,
  O_NOFOLLOW: 0o400000,
  O_SYNC: 0o4010000,
  S_IFMT: 0o170000,
  S_IFREG: 0o100000,
  S_IFDIR: 0o40000,
  S_IFLNK: 0o120000,
  S_IFCHR: 0o20000,
  S_IFBLK: 0o60000,
  S_IFIFO: 0o10000,
  S_IFSOCK: 0o140000,
  S_IRWXU: 0o700,
  S_IRWXG: 0o70,
  S_IRWXO: 0o7,
  ...Object.fromEntries(
    "XOTH WOTH ROTH XGRP WGRP RGRP XUSR WUSR RUSR".split(" ").map((name, bit) => [`S_I${name}`, 1 << bit]),
  ),
};

/** The user and the group that own every file. Some packages refuse to run as 0. */
export const GUEST_ID = 1000;
