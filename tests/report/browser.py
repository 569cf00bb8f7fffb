"""Opens the page of `hansa report` in headless Chromium. `make test-report` runs this.

The pages and their screenshots stay in build/report/.
"""

import html
import json
import math
import random
import re
import shutil
import subprocess
import unittest
from pathlib import Path

HANSA = Path("build/bin/hansa").resolve()
FOLDER = Path("build/report").resolve()
IDS = ["O'Brien", "007", "=1+1", "<script>alert(1)</script>", "</script><img src=x>"]

EXPERIMENT = """
rounds = 12
data = { format = "csv", path = "data.csv", client_column = "who", test_fraction = 0.3 }
model.layers = [{ kind = "dense", units = 3 }]
train = { batch_size = 5, clients_per_round = 3 }
"""

LISTEN = """<script>
const problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
</script>"""

# Uses every control as a reader would, and leaves what it saw in the page.
PROBE = """<script>{
const all = (selector) => [...document.querySelectorAll(selector)];
const text = document.querySelector("main").textContent;
const seen = { problems, axes: {}, drawn: {}, text, tips: "" };
const check = () => {
  if (/NaN|undefined|Infinity|\\[object/.test(document.querySelector("main").innerHTML)) {
    problems.push("a value is not drawn as one");
  }
};
seen.foreign = all("main script, main img").length;
seen.bands = all("#curves .band").length;
seen.elements = all("*").length;
seen.overflows = document.documentElement.scrollWidth > innerWidth;
for (const [index, { textContent }] of all("#curves button").entries()) {
  all("#curves button")[index].click();
  seen.axes[textContent] = all("#curves svg")[0].textContent;
  seen.drawn[textContent] = all("#curves .curve").length;
  check();
}
all("#curves button")[0].click();
all("#curves input")[0].click();
check();
for (const chart of all("svg, svg g")) {
  const { x, y } = chart.getBoundingClientRect();
  chart.dispatchEvent(new PointerEvent("pointermove", { clientX: x + 200, clientY: y + 50 }));
  seen.tips += document.getElementById("tip").textContent;
}
seen.curves = [all("#curves .curve").length];
for (const box of all("#runs input:checked")) {
  box.click();
  seen.curves.push(all("#curves .curve").length);
  check();
}
document.body.innerHTML = "<pre></pre>";
document.querySelector("pre").textContent = JSON.stringify(seen);
}</script>"""


def hansa(*arguments):
    subprocess.run([HANSA, *arguments], cwd=FOLDER, check=True, stdout=subprocess.DEVNULL)


def chromium(page, *options):
    # The pages are our own, and Chromium has no sandbox for root.
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars"]
    command += ["--disable-background-networking", "--no-first-run"]
    command += [f"--user-data-dir={FOLDER / 'profile'}", *options, page.as_uri()]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=300).stdout


def setUpModule():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    draw = random.Random(0)
    rows = ["who,a,b,label"]
    for number in range(600):
        kind = draw.choice([number % 5 % 3, draw.randrange(3)])
        label = ["ash", "<b>birch</b>", "cedar"][kind]
        rows.append(f"{IDS[number % 5]},{draw.gauss(kind, 1)},{draw.gauss(kind % 2, 1)},{label}")
    (FOLDER / "data.csv").write_text("\n".join(rows) + "\n")
    (FOLDER / "trees.toml").write_text(EXPERIMENT)


class BrowserTest(unittest.TestCase):
    def look_at(self, name, *folders, width=1280):
        page = FOLDER / f"{name}.html"
        hansa("report", *folders, "--out", page)
        size = f"--window-size={width},2400"
        chromium(page, size, f"--screenshot={page.with_suffix('.png')}")
        probed = FOLDER / "probed.html"
        text = page.read_text().replace("<body>", "<body>" + LISTEN)
        probed.write_text(text.replace("</body>", PROBE + "</body>"))
        dom = chromium(probed, size, "--dump-dom")
        seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))
        self.assertEqual(seen["problems"], [])
        self.assertEqual(seen["foreign"], 0)
        self.assertFalse(seen["overflows"])
        return seen

    def test_a_sweep_beside_a_private_run(self):
        hansa("sweep", "trees.toml", "--seeds=1,2,3", "--grid=train.batch_size=2,50", "--out=sweep")
        privacy = "--set=privacy={ clip_norm = 1, noise_multiplier = 1 }"
        classes = "--set=data.classes=['ash', '<b>birch</b>', 'cedar']"
        hansa(
            "train", "trees.toml", privacy, classes, "--set=train.sampling=poisson", "--out=private"
        )
        seen = self.look_at("sweep", "sweep", "private")
        for phrase in [*IDS, "<b>birch</b>", "±", "Privacy spent", "Median", "train.batch_size"]:
            self.assertIn(phrase, seen["text"])
        for client in IDS:
            self.assertIn(client, seen["tips"])
        self.assertIn("Training time", seen["axes"]["Time"])
        self.assertRegex(seen["axes"]["Bytes"], r"\d k?B")
        self.assertEqual(seen["bands"], 2 * 4)
        # The private run has two test metrics, and no training metrics, times or bytes.
        self.assertEqual(seen["curves"], [10, 6, 2, 0])
        self.assertEqual([seen["drawn"][axis] for axis in ("Time", "Bytes")], [8, 8])

    def test_one_round_on_a_narrow_screen(self):
        hansa("train", "trees.toml", "--set=rounds=1", "--out=short")
        self.assertEqual(self.look_at("short", "short", width=500)["curves"], [4, 0])

    def test_many_rounds_and_clients_with_gaps(self):
        draw = random.Random(0)
        rounds = ["round,seconds,train_loss,train_accuracy,test_loss,epsilon"]
        for number in range(1, 50_001):
            loss = "nan" if number % 999 == 0 else draw.lognormvariate(0, 0.2) / math.sqrt(number)
            test = "" if number % 100 else 1 / math.sqrt(number)
            rounds.append(f"{number},0.5,{loss},{1 - draw.random() / number**0.2},{test},inf")
        clients = ["round,client,accuracy"]
        clients += [f"50000,c{number},{draw.betavariate(8, 2)}" for number in range(300_000)]
        (FOLDER / "long").mkdir()
        (FOLDER / "long/metrics.csv").write_text("\n".join(rounds))
        (FOLDER / "long/client_metrics.test.csv").write_text("\n".join(clients))
        seen = self.look_at("long", "long")
        self.assertIn("300,000", seen["text"])
        self.assertLess(seen["elements"], 1000)
