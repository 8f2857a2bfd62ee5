//! Parquet files, made of row groups that any worker can encode.
//!
//! The `parquet` crate writes the page headers and the footer. The values are encoded here, since its
//! column writers take each text as a counted reference, which costs more than all the rest.

mod bits;
mod bounds;
mod column;
mod dictionary;
mod strip;

use std::sync::Arc;

use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type as Node};
use processor::Result;

use self::column::{Chunk, ColumnEncoder};
use self::strip::Part;
use super::columns::Type;
use super::compress::{Codec, Compressor};
use super::pack::MAGIC;

/// What the footer says of a row group.
pub struct RowGroup {
    rows: usize,
    chunks: Vec<Chunk>,
}

/// Appends the row group that holds these [strips](super::strips).
pub fn encode(
    strips: &[u8],
    schema: &[(String, Type)],
    compressor: &mut Compressor,
    out: &mut Vec<u8>,
) -> Result<RowGroup> {
    let (mut parts, mut encoder) = (Part::all(strips, schema.len()), ColumnEncoder::default());
    let column = |&(_, kind): &(String, Type)| {
        encoder.encode(&parts.iter_mut().map(Part::next_column).collect::<Vec<_>>(), kind, compressor, out)
    };
    let chunks = schema.iter().map(column).collect::<Result<_>>()?;
    Ok(RowGroup { rows: parts.iter().map(|part| part.rows).sum(), chunks })
}

/// What ends a file that holds [`MAGIC`] and then these row groups.
pub fn footer(schema: &[(String, Type)], groups: Vec<RowGroup>, codec: Codec) -> Result<Vec<u8>> {
    let fields = schema.iter().map(|(title, kind)| node(title, *kind)).collect::<Result<_>>()?;
    let root = Node::group_type_builder("schema").with_fields(fields).build()?;
    let descriptor = Arc::new(SchemaDescriptor::new(root.into()));
    let compression = match codec {
        Codec::None => Compression::UNCOMPRESSED,
        Codec::Gzip(_) => Compression::GZIP(Default::default()),
        Codec::Zstd(_) => Compression::ZSTD(Default::default()),
    };
    let (mut offset, mut total, mut described) = (MAGIC.len() as i64, 0, Vec::new());
    for RowGroup { rows, chunks } in groups {
        let mut group = RowGroupMetaData::builder(descriptor.clone())
            .set_num_rows(rows as i64)
            .set_file_offset(offset)
            .set_total_byte_size(chunks.iter().map(|chunk| chunk.unpacked as i64).sum());
        for (chunk, column) in chunks.into_iter().zip(descriptor.columns()) {
            let indexed = chunk.dictionary > 0;
            let encodings =
                [Encoding::PLAIN, Encoding::RLE].into_iter().chain(indexed.then_some(Encoding::RLE_DICTIONARY));
            let metadata = ColumnChunkMetaData::builder(column.clone())
                .set_compression(compression)
                .set_encodings(encodings.collect())
                .set_num_values(rows as i64)
                .set_dictionary_page_offset(indexed.then_some(offset))
                .set_data_page_offset(offset + chunk.dictionary as i64)
                .set_total_compressed_size(chunk.stored as i64)
                .set_total_uncompressed_size(chunk.unpacked as i64)
                .set_statistics(chunk.statistics);
            group = group.add_column_metadata(metadata.build()?);
            offset += chunk.stored as i64;
        }
        total += rows as i64;
        described.push(group.build()?);
    }
    let writer = concat!("processor version ", env!("CARGO_PKG_VERSION"), " (build release)");
    let file = FileMetaData::new(1, total, Some(writer.into()), None, descriptor, None);
    let mut footer = Vec::new();
    ParquetMetaDataWriter::new(&mut footer, &ParquetMetaData::new(file, described)).finish()?;
    Ok(footer)
}

fn node(title: &str, kind: Type) -> Result<Arc<Node>> {
    let (physical, logical) = match kind {
        Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Int => (Physical::INT64, None),
        Type::Float => (Physical::DOUBLE, None),
        Type::Bool => (Physical::BOOLEAN, None),
        Type::Date => (Physical::INT32, Some(LogicalType::Date)),
        Type::Timestamp => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
    };
    let node = Node::primitive_type_builder(title, physical).with_repetition(Repetition::OPTIONAL);
    Ok(node.with_logical_type(logical).build()?.into())
}
