// Local time follows TZ, also in the hours around a change of the clocks.
for (const zone of ["Asia/Tokyo", "America/New_York", "Pacific/Auckland", "Asia/Kathmandu", ":Europe/London", "UTC"]) {
  process.env.TZ = zone;
  for (const date of [new Date(Date.UTC(2024, 0, 15, 20)), new Date(Date.UTC(2060, 6, 15, 3))]) {
    console.log(String(date), date.getTimezoneOffset(), date.getDay(), date.getHours(), date.toLocaleString("en-US"));
    console.log(new Intl.DateTimeFormat("en-GB", { dateStyle: "short", timeStyle: "short" }).format(date), date.toLocaleTimeString("en-US", { timeZone: "UTC" }));
  }
  for (const day of ["2024-03-10", "2024-03-31", "2024-04-07", "2024-09-29", "2024-10-27", "2024-11-03"]) {
    const [year, month, date] = day.split("-").map(Number);
    const hours = [0, 1, 2, 3, 4].map((hour) => {
      const set = new Date(year, month - 1, 15);
      set.setDate(date);
      set.setHours(hour, 30);
      const all = [new Date(year, month - 1, date, hour, 30), new Date(`${day}T0${hour}:30`), Date.parse(`${day}T0${hour}:30:00`), set];
      return [...new Set(all.map((time) => new Date(time).toISOString().slice(8, 16)))].join("/");
    });
    console.log(day, ...hours);
  }
  console.log(new Date("2024-03-10").toISOString(), new Date("2024-03-10T03:30+01:00").toISOString(), new Date("March 10, 2024 03:30").toISOString());
}
process.env.TZ = "Europe/Paris";
class Day extends Date {}
console.log(Intl.DateTimeFormat().resolvedOptions().timeZone, new Day(2024, 0, 1) instanceof Day, new Date().constructor === Date, typeof Date(), Date.length);
console.log(new Date(new Date(NaN).setFullYear(2024)), new Date(NaN).setHours(1), new Date(8.64e15).getFullYear(), new Date(99, 0));
process.env.TZ = "JST-9";
console.log(new Date(0).getHours());
