/// The types of event that a Sink hands to its store. JSON doesn't name an event's type: its topic gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Measurement,
    Result,
    Alert,
    Command,
    DeadLetter,
}

impl EventType {
    /// As in the field `type` of a stored document.
    pub fn name(self) -> &'static str {
        match self {
            Self::Measurement => "measurement",
            Self::Result => "result",
            Self::Alert => "alert",
            Self::Command => "command",
            Self::DeadLetter => "deadLetter",
        }
    }
}
