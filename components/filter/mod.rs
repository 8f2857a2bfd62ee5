//! The built-in filters.

mod aggregate;
mod clause;
mod clear_fields;
mod concatenate;
mod count_and_tag;
mod crypt;
mod dedup;
mod exec;
mod expand_json;
mod expand_list;
mod explode;
mod external_match;
mod format_time;
mod hash;
mod lookup;
mod metadata_last_modified;
mod metadata_url;
mod not_null;
mod parse;
mod partial_clone;
mod regex_match;
mod replace_fields;
mod set;
mod set_string_from_url;
mod slice;
mod string_match;
mod timestamp;
mod timestamp_range;
mod url_escape;
mod url_param;
mod r#where;

// What several filters share.
mod key;
mod parts;
mod side_input;
mod time;
#[cfg(test)]
mod trial;
mod url;
mod value_set;

use processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.merge_filter::<aggregate::Aggregate>();
    registry.filter::<clause::ClauseFilter>();
    registry.filter::<clear_fields::ClearFields>();
    registry.filter::<concatenate::Concatenate>();
    registry.filter::<count_and_tag::CountAndTag>();
    registry.filter::<crypt::Crypt>();
    registry.keyed_filter::<dedup::Dedup>();
    registry.filter::<exec::Exec>();
    registry.filter::<expand_json::ExpandJson>();
    registry.filter::<expand_list::ExpandList>();
    registry.filter::<explode::Explode>();
    registry.filter::<external_match::ExternalMatch>();
    registry.filter::<format_time::FormatTime>();
    registry.filter::<hash::Hash>();
    registry.filter::<lookup::Lookup>();
    registry.filter::<metadata_last_modified::MetadataLastModified>();
    registry.filter::<metadata_url::MetadataUrl>();
    registry.filter::<not_null::NotNull>();
    registry.filter::<parse::Parse>();
    registry.filter::<partial_clone::PartialClone>();
    registry.filter::<regex_match::RegexMatch>();
    registry.filter::<replace_fields::ReplaceFields>();
    registry.filter::<set::Set>();
    registry.filter::<set_string_from_url::SetStringFromUrl>();
    registry.filter::<slice::Slice>();
    registry.filter::<string_match::StringMatch>();
    registry.filter::<timestamp::Timestamp>();
    registry.filter::<timestamp_range::TimestampRange>();
    registry.filter::<url_escape::UrlEscape>();
    registry.filter::<url_param::UrlParam>();
    registry.filter::<r#where::Where>();
}
