//! How a HIP call is recorded, whichever route brings it.

use std::ffi::CStr;

use rocsys_settings::Source;

use super::{
    call::{Call, MAX_WORDS},
    launches::{self, Intent},
    per_thread,
    roles::{self, Role},
    table::Field,
};
use crate::{
    os::shielded,
    record::{Api, CallTag, Function, FunctionId, WordKind},
    session::{self, Recorder},
    sources::is_on,
};

/// Each `<<<>>>` makes these two calls before its launch, which says all that they do.
const UNTRACED: [&str; 2] = ["__hipPushCallConfiguration", "__hipPopCallConfiguration"];

/// What one call needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// A slice with its arguments as they are.
    Plain,
    /// A slice, and whatever its role asks.
    Drawn,
    /// Only its role.
    Unseen,
}

/// How one function is recorded.
pub struct Plan {
    function: FunctionId,
    /// Of the fields that are filled in.
    offsets: Box<[u16]>,
    indices: Box<[usize]>,
    /// The place of the text among those. No function of HIP has two.
    text: Option<usize>,
    /// It has no role and no text, and is drawn.
    is_plain: bool,
    has_stream: bool,
    is_drawn: bool,
    pub fields: Vec<Field>,
    role: Option<Role>,
}

impl Plan {
    /// `index` is the place of the function among those that are declared.
    pub fn new(index: usize, name: &str, fields: Vec<Field>) -> (Self, Function) {
        let role = roles::of(name);
        let has = |kind| fields.iter().any(|field| field.parameter.kind == kind);
        let filled = || fields.iter().filter(|field| field.offset.is_some());
        let function = Function {
            name: name.into(),
            parameters: filled().map(|field| field.parameter.clone()).collect(),
            results: Vec::new(),
        };
        let is_drawn = is_on(Source::Hip) && !UNTRACED.contains(&name);
        let plan = Self {
            function: Api::Hip.function(index),
            offsets: filled().filter_map(|field| field.offset).collect(),
            indices: (0..fields.len())
                .filter(|&index| fields[index].offset.is_some())
                .collect(),
            text: filled().position(|field| field.parameter.kind == WordKind::Text),
            is_plain: is_drawn && role.is_none() && !has(WordKind::Text),
            has_stream: has(WordKind::Stream),
            is_drawn,
            fields,
            role,
        };
        (plan, function)
    }

    /// `None` if a call that starts now can be left alone.
    #[inline(always)]
    pub fn way(&self) -> Option<Way> {
        let is_recording = session::is_recording();
        if is_recording && self.is_plain && !(self.has_stream && per_thread::is_in_use()) {
            Some(Way::Plain)
        } else if is_recording && self.is_drawn {
            Some(Way::Drawn)
        } else {
            if !is_recording {
                let is_launch = matches!(self.role, Some(Role::Launch(_) | Role::Captured(_)));
                super::completions::note_call_in_a_pause(is_launch);
            }
            let matters = |role: Role| is_recording || role.matters_in_a_pause();
            (self.role.is_some_and(matters) && session::is_live()).then_some(Way::Unseen)
        }
    }

    /// Begins a plain call. `word_at` reads the argument at a field's offset.
    #[inline(always)]
    pub fn begin_plain(&self, recorder: &Recorder, correlation: u64, word_at: impl Fn(u16) -> u64) {
        let fill = |words: &mut [u64]| {
            for (to, &offset) in words.iter_mut().zip(&self.offsets) {
                *to = word_at(offset);
            }
        };
        recorder.begin(self.function.into(), correlation, self.offsets.len(), fill);
    }

    /// Begins any other call, and returns the work that it was recorded to launch.
    #[inline(always)]
    pub fn enter(
        &self,
        way: Way,
        recorder: &Recorder,
        correlation: u64,
        call: &Call,
    ) -> Option<Intent> {
        let launch = match self.role {
            Some(Role::Launch(intent)) => intent(call).and_then(launches::admit),
            _ => None,
        };
        let drawn = launch.as_ref().filter(|_| way == Way::Drawn);
        let tag = CallTag {
            function: self.function,
            flows: drawn.map_or(0, Intent::flows),
        };
        if way == Way::Drawn {
            self.begin(recorder, tag, correlation, call);
        }
        if let Some(launch) = &launch {
            launch.record(recorder, tag, correlation);
        }
        if let Some(Role::Before(observe) | Role::Around(observe, _) | Role::Captured(observe)) =
            self.role
            && self.role.is_some_and(Role::matters_in_a_pause)
        {
            shielded(|| observe(call));
        }
        launch
    }

    #[inline(always)]
    fn begin(&self, recorder: &Recorder, tag: CallTag, correlation: u64, call: &Call) {
        let fill = |words: &mut [u64]| {
            for (to, &index) in words.iter_mut().zip(&self.indices) {
                *to = call[index];
            }
        };
        let Some(place) = self.text else {
            return recorder.begin(tag, correlation, self.indices.len(), fill);
        };
        let words = &mut [0; MAX_WORDS][..self.indices.len()];
        fill(words);
        let text = call
            .text(self.indices[place])
            .map_or(&[][..], CStr::to_bytes);
        recorder.begin_with_texts(tag, correlation, words, &[(place, text)]);
    }

    /// Where the call's text is, if it has one.
    pub fn text_offset(&self) -> Option<u16> {
        self.text.map(|place| self.offsets[place])
    }

    /// Ends a call that [`Self::enter`] began.
    #[inline(always)]
    pub fn exit<'a>(
        &self,
        way: Way,
        recorder: &Recorder,
        call: impl FnOnce() -> Call<'a>,
        results: &[u64],
    ) {
        if let Some(Role::After(observe) | Role::Around(_, observe)) = self.role {
            shielded(|| observe(&call()));
        }
        if way == Way::Drawn {
            recorder.end(results);
        }
    }
}
