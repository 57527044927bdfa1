//! A real Chromium, driven by its DevTools protocol with real clicks and keys.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::Sandbox;

/// The bits of the protocol's `modifiers`.
pub const SHIFT: u8 = 8;

/// One tab. Any error in a page's script, and any request for something else, fails the test.
pub struct Chromium {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
    folder: String,
}

impl Chromium {
    pub fn start(sandbox: &Sandbox) -> Self {
        // The protocol's pipes are descriptors 3 and 4. As root it does not start with its sandbox on.
        let line = "exec timeout 600 chromium --headless --disable-gpu --user-data-dir=profile \
            --disable-background-networking --disable-component-update --disable-sync --disable-quic \
            --no-first-run $([ $(id -u) != 0 ] || echo --no-sandbox) --remote-debugging-pipe \
            3<&0 4>&1 </dev/null >chromium.log 2>&1";
        let mut command = sandbox.command("sh");
        command.args(["-c", line]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let folder = format!("file://{}", sandbox.path("").display());
        let mut it = Chromium { child, replies, session: None, last_id: 0, folder };
        let target = it.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        it.session = Some(it.call("Target.attachToTarget", attach)["sessionId"].take());
        for domain in ["Page", "Runtime", "Network"] {
            it.call(&format!("{domain}.enable"), json!({}));
        }
        it.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        it.resize(1300, 1400);
        it
    }

    fn receive(&mut self) -> Value {
        let mut text = Vec::new();
        self.replies.read_until(0, &mut text).unwrap();
        assert_eq!(text.pop(), Some(0), "Chromium has ended");
        let message: Value = serde_json::from_slice(&text).unwrap();
        let is_request = message["method"] == "Network.requestWillBeSent";
        assert!(!is_request || message["params"]["type"] == "Document", "{message}");
        assert!(message["method"] != "Runtime.exceptionThrown", "{message}");
        message
    }

    fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        let mut message = json!({"id": self.last_id, "method": method, "params": params});
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        write!(self.child.stdin.as_mut().unwrap(), "{message}\0").unwrap();
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        loop {
            let mut message = self.receive();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Loads a file of the sandbox anew, and waits until it has an element like `ready`.
    pub fn open(&mut self, page: &str, ready: &str) {
        for url in ["about:blank".to_owned(), format!("{}{page}", self.folder)] {
            self.call("Page.navigate", json!({"url": url}));
        }
        self.eval(&format!(
            "new Promise(done => setInterval(() => document.querySelector({ready:?}) && done(), 10))"
        ));
    }

    /// The value of some JavaScript, once any promise in it is kept.
    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "awaitPromise": true, "returnByValue": true});
        let mut result = self.call("Runtime.evaluate", params);
        assert!(result["exceptionDetails"].is_null(), "{script}: {result}");
        result["result"]["value"].take()
    }

    /// The text of each such element that is shown, with `|` between its children.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!(
            "[...document.querySelectorAll({selector:?})].filter(it => it.checkVisibility())
                .map(it => [...it.childNodes].map(part => part.textContent).join('|'))"
        ));
        serde_json::from_value(texts).unwrap()
    }

    /// The same for the one element that is like `selector`, with nothing between its children.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let texts = self.texts(selector);
        assert_eq!(texts.len(), 1, "{selector}: {texts:?}");
        texts[0].replace('|', "")
    }

    /// The left, top, width and height of the first such element that holds `text`.
    #[track_caller]
    pub fn rectangle(&mut self, selector: &str, text: &str) -> [f64; 4] {
        let rectangle = self.eval(&format!(
            "(it => [it.x, it.y, it.width, it.height])([...document.querySelectorAll({selector:?})]
                .find(it => it.textContent.includes({})).getBoundingClientRect())",
            json!(text)
        ));
        serde_json::from_value(rectangle).unwrap()
    }

    pub fn mouse(&mut self, what: &str, [x, y]: [f64; 2]) {
        let button = if what == "mouseMoved" { "none" } else { "left" };
        let event = json!({"type": what, "x": x, "y": y, "button": button, "clickCount": 1});
        self.call("Input.dispatchMouseEvent", event);
    }

    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        self.mouse("mousePressed", from);
        self.mouse("mouseReleased", to);
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let [x, y, width, height] = self.rectangle(selector, text);
        let middle = [x + width / 2.0, y + height / 2.0];
        self.drag(middle, middle);
    }

    pub fn press_with(&mut self, key: &str, modifiers: u8) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            _ => (0, if key.chars().count() == 1 { key } else { "" }),
        };
        for (what, text) in [("keyDown", text), ("keyUp", "")] {
            let event = json!({
                "type": what, "key": key, "text": text, "windowsVirtualKeyCode": code,
                "modifiers": modifiers,
            });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    /// Presses the keys whose names spaces separate.
    pub fn press(&mut self, keys: &str) {
        keys.split(' ').for_each(|key| self.press_with(if key == "Space" { " " } else { key }, 0));
    }

    pub fn type_text(&mut self, text: &str) {
        text.chars().for_each(|letter| self.press_with(&letter.to_string(), 0));
    }

    pub fn back(&mut self) {
        self.eval(
            "new Promise(done => { addEventListener('hashchange', () => done()); history.back() })",
        );
    }

    /// The part of the address after `#`.
    pub fn address(&mut self) -> String {
        self.eval("location.hash.slice(1)").as_str().unwrap().to_owned()
    }
}

impl Drop for Chromium {
    /// It ends when its pipe does, and must be gone before its folder is.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = std::io::copy(&mut self.replies, &mut std::io::sink());
        _ = self.child.wait();
    }
}
