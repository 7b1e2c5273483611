//! PC samples, as marks under their GPU. Their flame graph is drawn as a thread's is.

use super::{Timeline, canvas::Track, sequence::Label};
use crate::bridge::ffi::ValueKind;

impl Timeline {
    pub(super) fn draw_pc_sample(&mut self, site: u32, ns: u64) -> Option<()> {
        let site = self.catalog.sites.get(&site)?;
        let symbol = self.catalog.symbol(site.symbol)?;
        let track = self
            .canvas
            .track(&self.catalog, Track::PcSamples(site.agent));
        let (sequence, words) = (&mut self.canvas.sequence, &self.canvas.words);
        let (keys, label) = (&words.keys, Label::Interned(&symbol.short));
        let mut event = sequence.instant(track, ns, &words.categories.pc_sample, label);
        event
            .number(&keys.agent, site.agent)
            .name(&keys.symbol, &symbol.exact)
            .value(&keys.offset, ValueKind::Pointer, site.offset);
        for (key, text) in [(&keys.source, &site.source), (&keys.stall, &site.stall)] {
            if let Some(text) = text {
                event.name(key, &text.as_str().into());
            }
        }
        Some(())
    }
}
