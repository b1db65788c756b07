//! Headless Chromium, driven through the pipes of its DevTools protocol.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Loads a page, in a window of this size that prefers this colour scheme.
    pub fn open(page: &Path, [width, height]: [u32; 2], scheme: &str) -> Self {
        const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
                             --disable-background-networking --disable-component-update --disable-sync \
                             --disable-dev-shm-usage";
        let (profile, mut command) = (tempfile::tempdir().unwrap(), Command::new("sh"));
        // It reads from descriptor 3, and writes to 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]);
        command.args(FLAGS.split_whitespace()).arg(format!("--user-data-dir={}", profile.path().display()));
        // SAFETY: it has no preconditions. As root, Chromium refuses to start with its sandbox.
        command.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: None, events: Vec::new(), _profile: profile };

        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = Some(
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"].take(),
        );
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < height});
        browser.call("Emulation.setDeviceMetricsOverride", screen);
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        browser.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        super::eventually("the page has loaded", || {
            browser.eval("location.protocol + document.readyState") == "file:complete"
        });
        browser
    }

    /// The value of a JavaScript expression.
    pub fn eval(&mut self, expression: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// Clicks the middle of an element with the mouse.
    pub fn click(&mut self, selector: &str) {
        let middle = self.eval(&format!(
            "{{ const it = document.querySelector({selector:?});
                it.scrollIntoView({{block: 'center', inline: 'center'}});
                const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Types over what an input holds.
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Every console message and exception so far, and every request but that for the page.
    pub fn disturbances(&self) -> Vec<&Value> {
        let disturbs = |event: &&Value| match event["method"].as_str().unwrap_or_default() {
            "Network.requestWillBeSent" => {
                event["params"]["type"] != "Document" && event["params"]["request"]["url"] != "data:,"
            }
            method => ["entryAdded", "consoleAPICalled", "exceptionThrown"].iter().any(|end| method.ends_with(end)),
        };
        self.events.iter().filter(disturbs).collect()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": params});
        self.session.iter().for_each(|session| request["sessionId"] = session.clone());
        write!(self.child.stdin.as_ref().unwrap(), "{request}\0").expect("chromium is missing; run scripts/test");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            bytes.pop().expect("chromium is missing or has ended; run scripts/test");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            assert!(
                message["error"].is_null() && message["method"] != "Page.javascriptDialogOpening",
                "{method}: {message}"
            );
            if message["id"] == 1 {
                return message["result"].take();
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    /// It ends when its input does.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
